package tables

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Receipts says which numbers a service has sent. It outlasts the history, so that what has expired can be named as lost.
var Receipts receipts

type receipts struct{}

// PageSize is how many numbers share a receipt. It bounds the dead versions of one row that an old snapshot keeps.
const PageSize = 1024

// A Receipt covers the numbers from First to Last. Some may not have been sent. The others were sent between the two times.
type Receipt struct {
	Topic           string
	First, Last     int64
	FirstAt, SentAt int64
}

// A Sending is a message that is being added to the history. Began is a time before that.
type Sending struct {
	Topic  string
	Number int64
	Began  time.Time
}

// Add must follow the rows of the history in their transaction, so that no row is later than its receipt.
func (receipts) Add(ctx context.Context, tx *sqldb.Tx, service string, sent []Sending) error {
	pages := map[int64]*Receipt{}
	for _, s := range sent {
		first, began := s.Number&^(PageSize-1), s.Began.UnixMicro()
		if r := pages[first]; r != nil {
			r.Last, r.FirstAt = max(r.Last, s.Number), min(r.FirstAt, began)
		} else if s.Number != 0 {
			pages[first] = &Receipt{Topic: s.Topic, Last: s.Number, FirstAt: began}
		}
	}
	const update = "last_number = %[1]s(millrace_receipts.last_number, %[3]s), first_at = %[2]s(millrace_receipts.first_at, %[4]s), sent_at = {now}"
	onConflict := fmt.Sprintf(" ON CONFLICT (first_number) DO UPDATE SET "+update, tx.Pick("", "GREATEST", "MAX"), tx.Pick("", "LEAST", "MIN"), "excluded.last_number", "excluded.first_at")
	if tx.Dialect() == sqldb.MySQL {
		onConflict = fmt.Sprintf(" ON DUPLICATE KEY UPDATE "+update, "GREATEST", "LEAST", "VALUES(last_number)", "VALUES(first_at)")
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(pages)), 100) {
		var q sqldb.Query
		var values []string
		for _, first := range some {
			r := pages[first]
			values = append(values, fmt.Sprintf("(%s, %s, %s, %s, %s, {now})", q.Arg(first), q.Arg(r.Last), q.Arg(service), q.Arg(r.Topic), q.Arg(r.FirstAt)))
		}
		q.SQL = "INSERT INTO millrace_receipts (first_number, last_number, service, topic, first_at, sent_at) VALUES " + strings.Join(values, ", ") + onConflict
		if err := tx.Do(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// Topics returns the topics that have a receipt of the service. It reads one index entry for each.
func (receipts) Topics(ctx context.Context, s sqldb.Querier, service string) ([]string, error) {
	next := func(after string) string {
		return "(SELECT r.topic FROM millrace_receipts r" + s.Index("millrace_receipts_topic") + " WHERE r.service = $1 AND r.topic > " + after + " ORDER BY r.service, r.topic LIMIT 1)"
	}
	return sqldb.Column[string](ctx, s, sqldb.Q("WITH RECURSIVE t (topic) AS (SELECT "+next("''")+" UNION ALL SELECT "+next("t.topic")+
		" FROM t WHERE t.topic IS NOT NULL) SELECT topic FROM t WHERE topic IS NOT NULL", service))
}

// Each reads the receipts of topics that have changed since a time, oldest first.
func (receipts) Each(ctx context.Context, s sqldb.Querier, service string, topics []string, since int64, found func(Receipt)) error {
	q := sqldb.Q("", service, since)
	q.SQL = "SELECT topic, first_number, last_number, first_at, sent_at FROM millrace_receipts" + s.Index("millrace_receipts_topic") +
		" WHERE service = $1 AND topic IN (" + listOf(&q, topics) + ") AND sent_at >= $2 ORDER BY first_at, first_number"
	return s.Each(ctx, q, func(rows *sql.Rows) error {
		var r Receipt
		err := rows.Scan(&r.Topic, &r.First, &r.Last, &r.FirstAt, &r.SentAt)
		found(r)
		return err
	})
}

// Expire deletes the service's receipts that are older than keep.
func (t receipts) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	topics, err := t.Topics(ctx, db.Pool(), service)
	for i := 0; err == nil && i < len(topics); i++ { // their names are validated, so they are safe to quote
		err = expireBefore(ctx, db, "millrace_receipts", "sent_at", service, db.Time().Add(-keep).UnixMicro(), " AND topic = '"+topics[i]+"'")
	}
	return err
}

// listOf adds Millrace's own names to a query, and returns their placeholders.
func listOf(q *sqldb.Query, names []string) string {
	places := make([]string, len(names))
	for i, name := range names {
		places[i] = q.Arg(name)
	}
	return strings.Join(places, ", ")
}
