package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

// RemoveSubscription stops a handler from collecting messages. What it still holds, in the broker
// and in its own queue, becomes poison with the reason [poison.Removed]; the result is how many.
//
// Stop the handler everywhere first. If the call is cut short, repeat it.
func (a Admin) RemoveSubscription(ctx context.Context, handler string) (kept int, err error) {
	sub, err := a.Subscription(ctx, handler)
	handler = cmp.Or(sub.Handler, handler)
	name := tables.HandlerQueue(a.Config.Service, handler)
	if errors.Is(err, base.ErrNotFound) {
		if rows, _ := tables.Queue.Count(ctx, a.DB.Pool(), name); rows > 0 {
			sub, err = tables.Subscription{Queue: name, Handler: handler, Transport: tables.TransportLocal}, nil // only its rows are left
		}
	}
	if err != nil {
		return 0, err
	}
	manager, err := a.stopped(ctx, sub)
	if err != nil {
		return 0, err
	}
	if manager != nil {
		if _, err := a.evacuateAll(ctx, manager, sub); err != nil {
			return 0, base.Classify(err)
		}
	}
	r := base.Record{Action: "remove", Target: "handler " + handler}
	if err := a.freeKeys(ctx, &r, sub, func(ctx context.Context, tx *sqldb.Tx) error { return queue.Unsubscribe(ctx, tx, name) }); err != nil {
		return 0, err
	}
	err = tables.Queue.Empty(ctx, a.DB.Pool(), name, func(rows []tables.Content) error {
		moved := make([]base.Touched, len(rows))
		for i, row := range rows {
			moved[i] = base.Touched{Topic: row.Topic, ID: row.Message.UUID}
			if err := a.PoisonStore.Add(ctx, poison.Failure{
				Handler: handler, Topic: row.Topic, Message: row.Message, Attempts: tables.DecodeAttempts[poison.Attempt](row.Attempts),
				Reason: poison.Removed, Error: "the subscription was removed",
			}); err != nil {
				return err
			}
		}
		kept += len(rows)
		return a.RecordOnly(ctx, &r, moved...)
	})
	return kept, err
}

// SetOrdered changes whether a handler's subscription is ordered, and returns how many messages it
// moved from the broker to the handler's own queue. Producers need not stop: a message sent during
// the change may arrive twice, which the inbox absorbs, but never out of order.
//
// Stop the handler everywhere first. If the call is cut short, repeat it.
func (a Admin) SetOrdered(ctx context.Context, handler string, ordered bool) (moved int, err error) {
	sub, err := a.Subscription(ctx, handler)
	if err != nil || sub.Ordered == ordered {
		return 0, err
	}
	if sub.Transport == base.TransportStock {
		return 0, base.Refuse("handler %q runs on a stock router, which keeps no order: move it to Millrace's router first", handler)
	}
	manager, err := a.stopped(ctx, sub)
	if err != nil {
		return 0, err
	}
	if manager != nil && !backends.TraitsOf(a.Config.Backend).OneQueue {
		if moved, err = a.replace(ctx, manager, sub); err != nil {
			return moved, base.Classify(err)
		}
	}
	r := base.Record{Action: "set_unordered", Target: "handler " + handler}
	if ordered {
		r.Action = "set_ordered"
	}
	return moved, a.freeKeys(ctx, &r, sub, func(ctx context.Context, tx *sqldb.Tx) error { return queue.SetOrdered(ctx, tx, sub.Queue, ordered) })
}

// freeKeys makes a change after which neither a missing message nor poison holds a key of the handler.
func (a Admin) freeKeys(ctx context.Context, r *base.Record, sub tables.Subscription, change func(context.Context, *sqldb.Tx) error) error {
	if err := heal.Free(ctx, a.DB.DB, sub.Queue); err != nil {
		return err
	}
	return a.Change(ctx, r, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		if err := tables.Poison.ReleaseKeys(ctx, tx.Querier, a.Config.Service, sub.Handler); err != nil {
			return nil, err
		}
		return nil, change(ctx, tx)
	})
}

// replace gives the subscription a broker queue of the other kind. The old one holds every message up
// to some point and the new one every message from an earlier point on, so emptying the old one first keeps the order.
func (a Admin) replace(ctx context.Context, manager backends.Manager, old tables.Subscription) (int, error) {
	next := onBroker(old)
	next.Ordered = !old.Ordered
	earlier, err := manager.Backlog(ctx, next)
	if err != nil {
		return 0, err
	}
	if err := a.Config.Backend.Declare(ctx, next); err != nil {
		return 0, fmt.Errorf("declare the new queue (one that the config names cannot change its kind: remove the subscription instead): %w", err)
	}
	moved, err := a.evacuate(ctx, manager, old)
	if errors.Is(err, backends.ErrRefused) && earlier == 0 && moved == 0 {
		// The old queue is in use and has collected all along, so the new one holds only copies.
		err = errors.Join(err, manager.Remove(ctx, next, func([]*message.Message) error { return nil }))
	}
	return moved, err
}

// evacuateAll also looks for a queue of the other kind, which an interrupted change of order may have left.
func (a Admin) evacuateAll(ctx context.Context, manager backends.Manager, sub tables.Subscription) (int, error) {
	moved, err := a.evacuate(ctx, manager, sub)
	if err != nil || backends.TraitsOf(a.Config.Backend).OneQueue {
		return moved, err
	}
	sub.Ordered = !sub.Ordered
	more, err := a.evacuate(ctx, manager, sub)
	return moved + more, err
}

// evacuate deletes the subscription's queue in the broker, and moves its messages to the handler's own.
func (a Admin) evacuate(ctx context.Context, manager backends.Manager, sub tables.Subscription) (moved int, err error) {
	keep := func(messages []*message.Message) error {
		var rows []tables.Row
		for _, msg := range messages {
			if invalid := envelope.Check(msg, a.Config.MaxPayload); invalid == nil {
				rows = append(rows, tables.NewRow(sub.Queue, sub.Topic, msg))
			} else if err := a.PoisonStore.Add(ctx, poison.Failure{
				Handler: sub.Handler, Topic: sub.Topic, Message: msg, Reason: poison.Invalid, Error: invalid.Error(),
			}); err != nil {
				return err
			}
		}
		moved += len(messages)
		return a.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return heal.Queue(ctx, tx, sub, rows...) })
	}
	if err = manager.Remove(ctx, onBroker(sub), keep); err == nil && !backends.TraitsOf(a.Config.Backend).FinalRemove {
		// A sender that had just read the subscription may still be writing to its queue.
		if err = timing.Sleep(ctx, time.Second); err == nil {
			err = manager.Remove(ctx, onBroker(sub), keep)
		}
	}
	return moved, err
}

// stopped refuses a handler that is seen to be running, and returns its [Admin.manager].
func (a Admin) stopped(ctx context.Context, sub tables.Subscription) (backends.Manager, error) {
	if err := a.requireStopped(ctx, sub); err != nil {
		return nil, err
	}
	return a.manager(sub)
}

func (a Admin) requireStopped(ctx context.Context, sub tables.Subscription) error {
	switch leased, err := tables.Queue.HasLiveLease(ctx, a.DB.Pool(), sub.Queue); {
	case err != nil:
		return err
	case leased:
		return base.Refuse("handler %q is at work: stop it everywhere, and if it was killed, wait for its leases to end", sub.Handler)
	}
	// A handler that is paused, or has no room, holds no lease and is no consumer on its broker.
	return a.requireNobodyRuns(ctx, sub.Queue, fmt.Sprintf("handler %q", sub.Handler))
}

func (a Admin) requireNobodyRuns(ctx context.Context, role, name string) error {
	instances, err := a.DB.Instances(ctx, a.DB.Pool(), a.Config.Service)
	for _, in := range instances {
		if in.Runs(role) {
			return base.Refuse("%s is running in process %d on %s: stop it everywhere, and if it was killed, wait 30 seconds", name, in.PID, in.Host)
		}
	}
	return err
}
