package tables

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Inbox says which messages each handler is done with.
var Inbox inbox

type inbox struct{}

// The outcomes of a record.
const (
	Handled     = "handled"
	Discarded   = "discarded"
	Compensated = "compensated"
)

// InboxKey names one message at one handler.
type InboxKey struct{ Service, Handler, Topic, ID string }

func (k InboxKey) query(sql string) sqldb.Query {
	return sqldb.Q(sql+" FROM millrace_inbox WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4", []byte(k.ID), k.Service, k.Handler, k.Topic)
}

// Record is a row of [Inbox].
type Record struct {
	InboxKey
	Outcome, Attempts string
	// HandledAt is set by the database.
	HandledAt time.Time
}

// Insert writes records, and reports whether all were new. It waits for a transaction that is
// writing the same key.
func (t inbox) Insert(ctx context.Context, s sqldb.Querier, records ...Record) (bool, error) {
	n, err := s.Exec(ctx, t.insertQuery(s.DB, records))
	return int(n) == len(records), err
}

// InsertNoWait is [inbox.Insert], but returns [sqldb.ErrLocked] where that would wait.
func (t inbox) InsertNoWait(ctx context.Context, tx *sqldb.Tx, records ...Record) (bool, error) {
	return tx.InsertNoWait(ctx, t.insertQuery(tx.DB, records), len(records))
}

func (inbox) insertQuery(db *sqldb.DB, records []Record) (q sqldb.Query) {
	values := make([]string, len(records))
	for i, r := range records {
		values[i] = "({now}, " + strings.Join([]string{
			q.Arg([]byte(r.ID)), q.Arg(r.Service), q.Arg(r.Handler), q.Arg(r.Topic), q.Arg(r.Outcome), q.Arg(sqldb.BytesOrNull(r.Attempts)),
		}, ", ") + ")"
	}
	q.SQL = db.InsertNew("millrace_inbox (handled_at, msg_id, service, handler, topic, outcome, attempts) VALUES " + strings.Join(values, ", "))
	return q
}

// Has reports whether the key has a record.
func (inbox) Has(ctx context.Context, s sqldb.Querier, key InboxKey) (bool, error) {
	var n int
	err := s.Get(ctx, key.query("SELECT COUNT(*)"), &n)
	return n > 0, err
}

// HandledAt returns when the key's record was written, in microseconds, or 0 if it has none.
func (inbox) HandledAt(ctx context.Context, s sqldb.Querier, key InboxKey) (at int64, err error) {
	err = s.Get(ctx, key.query("SELECT COALESCE(MAX(handled_at), 0)"), &at)
	return at, err
}

// Delete removes the key's record.
func (inbox) Delete(ctx context.Context, s sqldb.Querier, key InboxKey) error {
	return s.Do(ctx, key.query("DELETE"))
}

// ByMessage returns a message's records in every service.
func (inbox) ByMessage(ctx context.Context, s sqldb.Querier, id string) ([]Record, error) {
	q := sqldb.Q("SELECT service, handler, topic, outcome, handled_at, COALESCE(attempts, '') FROM millrace_inbox WHERE msg_id = $1 ORDER BY service LIMIT $2", []byte(id), maxPerMessage)
	return collect(ctx, s, q, func(rows *sql.Rows, r *Record) error {
		r.ID = id
		return rows.Scan(&r.Service, &r.Handler, &r.Topic, &r.Outcome, micros{&r.HandledAt}, &r.Attempts)
	})
}

// CountRecent counts the handler's records of the last period, and stops at limit.
func (inbox) CountRecent(ctx context.Context, s sqldb.Querier, service, handler string, period time.Duration, limit int64) (n int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM (SELECT 1 FROM millrace_inbox"+s.Index("millrace_inbox_age")+
		" WHERE service = $1 AND handled_at > {now} - $2 AND handler = $3 LIMIT $4) recent", service, period.Microseconds(), handler, limit), &n)
	return n, err
}

// CountSteps counts the service's records in each step of time.
func (inbox) CountSteps(ctx context.Context, s sqldb.Querier, service string, steps Steps) ([]int64, error) {
	return steps.count(ctx, s, "millrace_inbox"+s.Index("millrace_inbox_age"), "handled_at", service)
}
