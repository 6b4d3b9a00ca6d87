// Package inbox holds the statements of the table that says which messages a handler is done with.
package inbox

import (
	"context"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Outcomes.
const (
	Handled     = "handled"
	Discarded   = "discarded"
	Compensated = "compensated"
)

// Key names one message at one handler.
type Key struct{ Service, Handler, Topic, ID string }

// Record is a row of the inbox.
type Record struct {
	Key
	Outcome, Attempts string
}

// Insert writes records, and reports whether all were new. It waits for a transaction that is
// writing the same key.
func Insert(ctx context.Context, s sqldb.Session, records ...Record) (bool, error) {
	n, err := s.Exec(ctx, insert(s.DB, records))
	return int(n) == len(records), err
}

// InsertNoWait is [Insert], but returns [sqldb.ErrLocked] where that would wait.
func InsertNoWait(ctx context.Context, tx *sqldb.Tx, records ...Record) (bool, error) {
	return tx.InsertNoWait(ctx, insert(tx.DB, records), len(records))
}

func insert(db *sqldb.DB, records []Record) (q sqldb.Query) {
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
func Has(ctx context.Context, s sqldb.Session, key Key) (bool, error) {
	var n int
	err := s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM millrace_inbox WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4",
		[]byte(key.ID), key.Service, key.Handler, key.Topic), &n)
	return n > 0, err
}

// HandledAt returns when the key's record was written, in microseconds, or 0 if it has none.
func HandledAt(ctx context.Context, s sqldb.Session, key Key) (at int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE(MAX(handled_at), 0) FROM millrace_inbox WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4",
		[]byte(key.ID), key.Service, key.Handler, key.Topic), &at)
	return at, err
}

// Delete removes the key's record.
func Delete(ctx context.Context, s sqldb.Session, key Key) error {
	return s.Do(ctx, sqldb.Q("DELETE FROM millrace_inbox WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4",
		[]byte(key.ID), key.Service, key.Handler, key.Topic))
}
