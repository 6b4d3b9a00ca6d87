package tables

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file reads the inbox by age, one subscriber at a time.

// A subscriber is one handler of one topic.
type subscriber struct {
	id             int64
	handler, topic string
}

func subscribersOf(ctx context.Context, s sqldb.Querier, service string) ([]subscriber, error) {
	q := sqldb.Q("SELECT id, handler, topic FROM millrace_inbox_subscribers WHERE service = $1", service)
	return collect(ctx, s, q, func(rows *sql.Rows, sub *subscriber) error { return rows.Scan(&sub.id, &sub.handler, &sub.topic) })
}

// On PostgreSQL the index by age has slots of about four seconds in place of times. It stores a key that repeats
// only once, so a record takes 7 bytes of it instead of 30. Migration 003 has the same expression.
const (
	slotBits     = 22
	postgresSlot = "((subscriber::bigint << 32) + (handled_at >> 22))"
	// endOfTime is the last time whose slot fits in 32 bits.
	endOfTime = 1<<(32+slotBits) - 1
)

// between ends a query on the subscriber's records whose time is at least from, and less than to. It adds its arguments to q.
func (sub subscriber) between(db *sqldb.DB, q *sqldb.Query, from, to int64) string {
	where := "subscriber = " + q.Arg(sub.id)
	if db.Dialect() == sqldb.Postgres {
		slot := func(at int64) string { return q.Arg(sub.id<<32 + min(max(at, 0), endOfTime)>>slotBits) }
		where = postgresSlot + " BETWEEN " + slot(from) + " AND " + slot(to)
	}
	return " FROM millrace_inbox_records" + db.Index("millrace_inbox_records_age") + " WHERE " + where + " AND handled_at >= " + q.Arg(from) + " AND handled_at < " + q.Arg(to)
}

// CountRecent counts the handler's records of the last period, and stops at limit.
func (inbox) CountRecent(ctx context.Context, s sqldb.Querier, service, handler string, period time.Duration, limit int64) (total int64, err error) {
	now, err := s.Now(ctx)
	if err != nil {
		return 0, err
	}
	all, err := subscribersOf(ctx, s, service)
	for _, sub := range all {
		if err == nil && sub.handler == handler {
			var n int64
			q := sqldb.Q("", limit-total)
			q.SQL = "SELECT COUNT(*) FROM (SELECT 1" + sub.between(s.DB, &q, now.Add(-period).UnixMicro()+1, endOfTime) + " LIMIT $1) recent"
			err = s.Get(ctx, q, &n)
			total += n
		}
	}
	return total, err
}

// CountSteps counts the service's records in each step of time.
func (inbox) CountSteps(ctx context.Context, s sqldb.Querier, service string, steps Steps) ([]int64, error) {
	all, err := subscribersOf(ctx, s, service)
	if err != nil {
		return nil, err
	}
	counts := make([]int64, steps.Count)
	for _, sub := range all {
		q := sqldb.Q("", steps.at(0), steps.Length.Microseconds())
		q.SQL = fmt.Sprintf("SELECT (handled_at - $1) %s $2, COUNT(*)%s GROUP BY 1", s.Pick("DIV", "/", "/"), sub.between(s.DB, &q, steps.at(0), steps.at(steps.Count)))
		found, err := pairs[int, int64](ctx, s, q)
		if err != nil {
			return nil, err
		}
		for step, n := range found {
			counts[step] += n
		}
	}
	return counts, nil
}

// Rates returns the messages a second that each of the service's handlers has recorded since a time.
func (inbox) Rates(ctx context.Context, s sqldb.Querier, service string, since, now time.Time) (map[string]float64, error) {
	all, err := subscribersOf(ctx, s, service)
	if err != nil {
		return nil, err
	}
	total := map[string]float64{}
	for _, sub := range all {
		var q sqldb.Query
		q.SQL = "SELECT '' AS name, handled_at AS moment" + sub.between(s.DB, &q, since.UnixMicro()+1, endOfTime) + " ORDER BY " + s.Pick("", postgresSlot+" DESC, ", "") + "handled_at"
		found, err := rates(ctx, s, q, since, now)
		if err != nil {
			return nil, err
		}
		for _, rate := range found {
			total[sub.handler] += rate
		}
	}
	return total, nil
}
