package tables

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

const (
	inboxPage = 500
	// maxKept bounds how many expired records one clean-up reads and keeps. The next one goes on from there.
	maxKept = 10_000
	// inboxCursor, followed by the service, is the name under which [Marks] stores that place.
	inboxCursor = "inbox-cleaned-to/"
)

// expiredRecord is a record that is older than the retention.
type expiredRecord struct {
	InboxKey
	handledAt time.Time
	// copies counts its message's rows in the history and the queue, and its erasures.
	copies int
}

// Expire deletes the service's records that are older than keep. A record stays while the history or the
// queue has its message, whichever service that belongs to: without the record, the message would look lost.
func (t inbox) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}
	start, err := Marks.Get(ctx, db.Pool(), inboxCursor+service)
	if err != nil {
		return err
	}
	next, err := t.expireBetween(ctx, db, service, start, now.Add(-keep))
	if err != nil || next.Equal(start) {
		return err
	}
	return db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return Marks.Set(ctx, tx.Querier, inboxCursor+service, next)
	})
}

// expireBetween returns where the next clean-up must start. That is the zero time if this one has reached the cutoff.
func (t inbox) expireBetween(ctx context.Context, db *sqldb.DB, service string, start, cutoff time.Time) (time.Time, error) {
	// Many records can share one time. The next page skips those of its first time that were kept.
	from, skip, kept := start, 0, 0
	for kept < maxKept || from.Equal(start) {
		var page []expiredRecord
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
			if page, err = t.expired(ctx, tx.Querier, service, from, cutoff, skip); err != nil {
				return err
			}
			return tx.Do(ctx, t.deleteUnneeded(db, page, cutoff)...)
		})
		if err != nil || len(page) < inboxPage {
			return time.Time{}, err
		}
		for _, r := range page {
			if !r.handledAt.Equal(from) {
				from, skip = r.handledAt, 0
			}
			if r.copies > 0 {
				skip, kept = skip+1, kept+1
			}
		}
	}
	return from, nil
}

// deleteUnneeded names whole primary keys, so that MySQL locks no other record.
func (inbox) deleteUnneeded(db *sqldb.DB, page []expiredRecord, cutoff time.Time) (queries []sqldb.Query) {
	ids := map[InboxKey][]string{}
	for _, r := range page {
		if group := (InboxKey{Service: r.Service, Handler: r.Handler, Topic: r.Topic}); r.copies == 0 {
			ids[group] = append(ids[group], r.ID)
		}
	}
	for group, list := range ids {
		q := sqldb.Q("", group.Service, group.Handler, group.Topic, cutoff.UnixMicro())
		for i, id := range list {
			list[i] = q.Arg([]byte(id))
		}
		// The sum keeps the planner off the index of times.
		q.SQL = "DELETE " + db.Pick("r ", "", "") + "FROM millrace_inbox AS r" + db.Index("PRIMARY") +
			" WHERE service = $1 AND handler = $2 AND topic = $3 AND handled_at + 0 < $4 AND msg_id IN (" + strings.Join(list, ", ") + ")"
		queries = append(queries, q)
	}
	return queries
}

func (inbox) expired(ctx context.Context, s sqldb.Querier, service string, from, cutoff time.Time, skip int) ([]expiredRecord, error) {
	return collect(ctx, s, expiredWithCopies(s.DB, service, from, cutoff, skip), func(rows *sql.Rows, r *expiredRecord) error {
		r.Service = service
		return rows.Scan(&r.ID, &r.Handler, &r.Topic, micros{&r.handledAt}, &r.copies)
	})
}
