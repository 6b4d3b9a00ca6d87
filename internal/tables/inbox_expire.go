package tables

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

const (
	inboxPage = 500
	// maxKept bounds how many expired records of a subscriber one clean-up reads and keeps. The next one goes on from there.
	maxKept = 10_000
	// inboxCursor, followed by the subscriber's number, is the name under which [Marks] stores that place.
	inboxCursor = "inbox-cleaned-to/"
)

// Expire deletes the service's records that are older than keep. A record stays while the history or the
// queue has its message, whichever service that belongs to: without the record, the message would look lost.
func (inbox) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}
	all, err := subscribersOf(ctx, db.Pool(), service)
	for key, id := range db.Subscribers.Range { // a restore may have removed one that this process still writes for
		if k := key.(InboxKey); err == nil && k.Service == service && !slices.ContainsFunc(all, func(sub subscriber) bool { return sub.id == id }) {
			err = Inbox.Register(ctx, db, k)
		}
	}
	for _, sub := range all {
		if err == nil {
			err = sub.expire(ctx, db, now.Add(-keep))
		}
	}
	return err
}

func (sub subscriber) expire(ctx context.Context, db *sqldb.DB, cutoff time.Time) error {
	cursor := fmt.Sprint(inboxCursor, sub.id)
	start, err := Marks.Get(ctx, db.Pool(), cursor)
	if err != nil {
		return err
	}
	next, err := sub.expireBetween(ctx, db, start, cutoff)
	if err != nil || next.Equal(start) {
		return err
	}
	return db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return Marks.Set(ctx, tx.Querier, cursor, next) })
}

// expireBetween returns where the next clean-up must start. That is the zero time if this one has reached the cutoff.
func (sub subscriber) expireBetween(ctx context.Context, db *sqldb.DB, start, cutoff time.Time) (time.Time, error) {
	// Many records can share one time. The next page skips those of its first time that were kept.
	from, skip, kept := start, 0, 0
	for kept < maxKept || from.Equal(start) {
		var page []expiredRecord
		var needed map[string]bool
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
			if page, err = sub.expired(ctx, tx.Querier, from, cutoff, skip); err == nil && len(page) > 0 {
				needed, err = sub.deleteUnneeded(ctx, tx.Querier, page, cutoff)
			}
			return err
		})
		if err != nil || len(page) < inboxPage {
			return time.Time{}, err
		}
		for _, r := range page {
			if !r.at.Equal(from) {
				from, skip = r.at, 0
			}
			if needed[r.id] {
				skip, kept = skip+1, kept+1
			}
		}
	}
	return from, nil
}

// expiredRecord is a record that is older than the retention. Its time is as exact as the index by age.
type expiredRecord struct {
	id string
	at time.Time
}

func (sub subscriber) expired(ctx context.Context, s sqldb.Querier, from, cutoff time.Time, skip int) ([]expiredRecord, error) {
	at, order := "handled_at", "handled_at"
	if s.Dialect() == sqldb.Postgres {
		at, order = fmt.Sprintf("handled_at >> %d << %[1]d", slotBits), postgresSlot
	}
	q := sqldb.Q("", inboxPage, skip)
	q.SQL = "SELECT packed_id, " + at + sub.between(s.DB, &q, from.UnixMicro(), cutoff.UnixMicro()) + " ORDER BY " + order + " LIMIT $1 OFFSET $2"
	return collect(ctx, s, q, func(rows *sql.Rows, r *expiredRecord) error {
		err := rows.Scan(&r.id, micros{&r.at})
		r.id = unpackID(r.id)
		return err
	})
}

// deleteUnneeded returns the ids whose records it keeps. An erasure's row in the audit log counts in place of the history that it has deleted.
func (sub subscriber) deleteUnneeded(ctx context.Context, s sqldb.Querier, page []expiredRecord, cutoff time.Time) (map[string]bool, error) {
	ids := make(sqldb.Texts, len(page))
	for i, r := range page {
		ids[i] = r.id
	}
	// One statement cannot miss a message that moves meanwhile.
	needed, err := foundIDs(ctx, s, sqldb.Q(listedIn(s.DB, "millrace_history", "1 = 1")+" UNION ALL "+listedIn(s.DB, "millrace_queue", "1 = 1")+
		" UNION ALL "+listedIn(s.DB, "millrace_audit", "action = '"+ActionErase+"'"), ids, sub.topic))
	if ids = slices.DeleteFunc(ids, func(id string) bool { return needed[id] }); err != nil || len(ids) == 0 {
		return needed, err
	}
	// It names whole primary keys, so that MySQL locks no other record. The sum keeps the planner off the index by age.
	return needed, s.Do(ctx, sqldb.Q("DELETE "+s.Pick("r ", "", "")+"FROM millrace_inbox_records AS r"+s.Index("PRIMARY")+
		" WHERE "+among(s.DB, "packed_id")+" AND subscriber = $2 AND handled_at + 0 < $3", packIDs(ids), sub.id, cutoff.UnixMicro()))
}
