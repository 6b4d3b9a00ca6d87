package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Subscribe records sub, and returns what was recorded before. A change of topic or order is an error.
// If the subscription is new and reach is not zero, it also records a backfill that reaches back that far.
func Subscribe(ctx context.Context, db *instance.Instance, sub tables.Subscription, reach time.Duration) (was tables.Subscription, err error) {
	err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if err := insert(ctx, tx, sub, reach); err != nil {
			return err
		}
		var found bool
		switch was, found, err = tables.Subscriptions.Get(ctx, tx.Querier, sub.Queue); {
		case err != nil:
			return err
		case !found: // it has just been removed
			return sqldb.ErrConflict
		case was.Topic != sub.Topic || was.Ordered != sub.Ordered:
			return &MismatchError{Was: was, Now: sub}
		case was.Recorded == sub.Recorded && was.Compensates == sub.Compensates && was.Transport == sub.Transport && was.Renamed == sub.Renamed && slices.Equal(was.Tags, sub.Tags):
			return nil
		}
		return tables.Subscriptions.Update(ctx, tx.Querier, sub)
	})
	return was, err
}

func insert(ctx context.Context, tx *sqldb.Tx, sub tables.Subscription, reach time.Duration) error {
	if isNew, err := tables.Subscriptions.Insert(ctx, tx.Querier, sub); !isNew || reach == 0 {
		return err
	}
	return tables.Backfills.Insert(ctx, tx.Querier, sub.Queue, reach)
}

// MismatchError says that a handler no longer matches its subscription, and how to change that.
type MismatchError struct{ Was, Now tables.Subscription }

func (e *MismatchError) Error() string {
	name := e.Now.Handler
	if e.Was.Topic != e.Now.Topic {
		return fmt.Sprintf("handler %q is subscribed to %q, not %q. If the topic was renamed, give it Formerly(%[2]q). "+
			"Otherwise give the handler a new name, or stop it and run `millrace subscription remove %[1]s`", name, e.Was.Topic, e.Now.Topic)
	}
	words := map[bool]string{true: "ordered", false: "unordered"}
	return fmt.Sprintf("handler %q is subscribed as %s: stop it everywhere and run `millrace subscription set %s %s`",
		name, words[e.Was.Ordered], name, words[e.Now.Ordered])
}

// SetOrdered changes whether a queue is consumed in order. Its consumers must have stopped.
func SetOrdered(ctx context.Context, tx *sqldb.Tx, queue string, ordered bool) error {
	if !ordered {
		if err := endOrder(ctx, tx, queue); err != nil {
			return err
		}
	}
	return tables.Subscriptions.SetOrdered(ctx, tx.Querier, queue, ordered)
}

// Unsubscribe stops a queue from collecting messages. Its rows stay, for the caller to move.
func Unsubscribe(ctx context.Context, tx *sqldb.Tx, queue string) error {
	if err := endOrder(ctx, tx, queue); err != nil {
		return err
	}
	for _, remove := range []func(context.Context, sqldb.Querier, string) error{tables.Backfills.Delete, tables.Subscriptions.Delete, tables.Gates.Delete, tables.Disconnects.Delete, tables.Ledgers.Delete} {
		if err := remove(ctx, tx.Querier, queue); err != nil {
			return err
		}
	}
	_, err := tables.Pauses.Set(ctx, tx.Querier, queue, false)
	return err
}
