package queue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Subscription is the durable record that a queue collects a topic.
type Subscription struct {
	Queue, Service, Handler, Topic string
	Ordered                        bool
	// Recorded says that the handler writes to the inbox, so a missing record means a missing message.
	Recorded bool
	// Compensates tells a process without the handler what to do with its dead letters.
	Compensates bool
	// Tags are the only tags that the handler takes. None means every message.
	Tags []string
	// Transport is the kind that the handler last ran on.
	Transport string
	Since     time.Time
}

// Subscribe records sub, and returns what was recorded before. A change of topic or order is an error.
func Subscribe(ctx context.Context, db *sqldb.DB, sub Subscription) (was Subscription, err error) {
	args := []any{sub.Queue, flag(sub.Recorded), []byte(strings.Join(sub.Tags, ",")), sub.Transport, sub.Service, sub.Handler, sub.Topic, flag(sub.Ordered), flag(sub.Compensates)}
	err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		err := tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_subscriptions (queue, recorded, tags, transport, service, handler, topic, ordered, compensates, created_at) "+
			"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, {now})"), args...))
		if err != nil {
			return err
		}
		found, err := Subscriptions(ctx, tx.Session, "queue", sub.Queue)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return sqldb.ErrConflict
		}
		if was = found[0]; was.Topic != sub.Topic || was.Ordered != sub.Ordered {
			return &MismatchError{Was: was, Now: sub}
		}
		if was.Recorded == sub.Recorded && was.Compensates == sub.Compensates && was.Transport == sub.Transport && slices.Equal(was.Tags, sub.Tags) {
			return nil
		}
		// What the handler passed over before this change must not look missing afterwards.
		return tx.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET created_at = CASE WHEN recorded = $2 AND tags = $3 THEN created_at ELSE {now} END, "+
			"recorded = $2, tags = $3, transport = $4, compensates = $9 WHERE queue = $1", args...))
	})
	return was, err
}

// MismatchError says that a handler no longer matches its subscription, and how to change that.
type MismatchError struct{ Was, Now Subscription }

func (e *MismatchError) Error() string {
	name := e.Now.Handler
	if e.Was.Topic != e.Now.Topic {
		return fmt.Sprintf("handler %q is subscribed to %q, not %q: give it a new name, or stop it and run `millrace subscription remove %s`",
			name, e.Was.Topic, e.Now.Topic, name)
	}
	words := map[bool]string{true: "ordered", false: "unordered"}
	return fmt.Sprintf("handler %q is subscribed as %s: stop it everywhere and run `millrace subscription set %s %s`",
		name, words[e.Was.Ordered], name, words[e.Now.Ordered])
}

// Subscriptions returns those whose column ("queue", "topic" or "service") has the value.
func Subscriptions(ctx context.Context, s sqldb.Session, column, value string) ([]Subscription, error) {
	var subs []Subscription
	q := sqldb.Q("SELECT queue, service, handler, topic, ordered, recorded, compensates, tags, transport, created_at FROM millrace_subscriptions WHERE "+
		column+" = $1 ORDER BY queue", value)
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		var sub Subscription
		var tags string
		var since int64
		err := rows.Scan(&sub.Queue, &sub.Service, &sub.Handler, &sub.Topic, &sub.Ordered, &sub.Recorded, &sub.Compensates, &tags, &sub.Transport, &since)
		if sub.Since = time.UnixMicro(since); tags != "" {
			sub.Tags = strings.Split(tags, ",")
		}
		subs = append(subs, sub)
		return err
	})
	return subs, err
}

// SetOrdered changes whether a queue is consumed in order. Its consumers must have stopped.
func SetOrdered(ctx context.Context, tx *sqldb.Tx, queue string, ordered bool) error {
	if !ordered {
		if err := unorder(ctx, tx, queue); err != nil {
			return err
		}
	}
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_subscriptions SET ordered = $2 WHERE queue = $1", queue, flag(ordered)))
}

// Unsubscribe stops a queue from collecting. Its rows stay, for [Empty].
func Unsubscribe(ctx context.Context, tx *sqldb.Tx, queue string) error {
	if err := unorder(ctx, tx, queue); err != nil {
		return err
	}
	if err := errors.Join(tables.Gates.Delete(ctx, tx.Session, queue), tables.Disconnects.Delete(ctx, tx.Session, queue)); err != nil {
		return err
	}
	return tx.Do(ctx,
		sqldb.Q("DELETE FROM millrace_subscriptions WHERE queue = $1", queue),
		sqldb.Q("DELETE FROM millrace_pauses WHERE queue = $1", queue))
}

// Empty passes all rows of a queue, due or not, to keep in order and in batches, and deletes each batch
// once keep has returned nil. Its consumers must have stopped.
func Empty(ctx context.Context, db *sqldb.DB, queue string, keep func([]*Delivery) error) error {
	for {
		var rows []*Delivery
		err := db.Pool().Each(ctx, sqldb.Q("SELECT id, size FROM millrace_queue WHERE queue = $1 ORDER BY id LIMIT 500", queue), func(r *sql.Rows) error {
			rows = append(rows, &Delivery{})
			return r.Scan(&rows[len(rows)-1].ID, &rows[len(rows)-1].size)
		})
		if err != nil || len(rows) == 0 {
			return err
		}
		rows = fit(rows, room{rows: len(rows), bytes: 8 << 20})
		if err := load(ctx, db.Pool(), rows); err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(d *Delivery) bool { return d.Message == nil }) // finished meanwhile
		if err := keep(rows); err != nil {
			return err
		}
		if err := db.Pool().Do(ctx, sqldb.Q(db.Delete(Rows), idsOf(rows))); err != nil {
			return err
		}
	}
}

// SetPaused pauses or resumes a queue's consumers in every instance, and reports whether that was a change.
func SetPaused(ctx context.Context, tx *sqldb.Tx, queue string, paused bool) (bool, error) {
	q := sqldb.Q("DELETE FROM millrace_pauses WHERE queue = $1", queue)
	if paused {
		q.SQL = tx.InsertNew("millrace_pauses (queue, since) VALUES ($1, {now})")
	}
	n, err := tx.Exec(ctx, q)
	return n > 0, err
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}
