package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

const tendEvery = 5 * time.Second

func queueOf(sub backends.Subscription) string {
	return tables.BusQueue(sub.Service, sub.Handler, sub.Ordered)
}

func (b *Backend) declare(ctx context.Context, sub backends.Subscription) error {
	if err := sub.Check(); err != nil {
		return err
	}
	_, err := queue.Subscribe(ctx, b.db, tables.Subscription{
		Queue: queueOf(sub), Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, Ordered: sub.Ordered, Transport: tables.TransportBus,
	}, 0)
	if _, mismatch := errors.AsType[*queue.MismatchError](err); mismatch {
		return fmt.Errorf("%w: %w", backends.ErrRefused, err)
	}
	return err
}

// consumer leaves the window to the queue, whose leases bound the messages already.
func (b *Backend) consumer(w *backends.Window) (backends.Session, error) {
	return func(ctx context.Context) error {
		consumer := queue.NewConsumer(b.db, queue.Config{
			Queue: queueOf(w.Subscription), Ordered: w.Ordered, Series: true, Limit: w.Prefetch, Bytes: w.PrefetchBytes, Lease: b.cfg.Lease,
		})
		defer consumer.Close()
		b.reading.Store(w, nil)
		defer b.reading.Delete(w)
		b.tending.Do(func() { _ = b.Go(context.Background(), b.tend) }) // a closed backend has nothing to tend
		consumer.Feed(ctx, ctx, func(d *queue.Delivery) bool {
			if d.First && !w.Ordered { // a row that was given back with its series looks new
				d.Message.SetContext(backends.WithFirstDelivery(d.Message.Context()))
			}
			return w.Offer(ctx, d.Message)
		})
		return nil
	}, w.Check()
}

// tend declares again the subscriptions that are being read and have gone, as when the database was restored from a backup.
func (b *Backend) tend(ctx context.Context) {
	timing.Every(ctx, tendEvery, func() {
		var known []string
		if b.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			known, err = tables.Subscriptions.Queues(ctx, s)
			return err
		}) != nil {
			return // the consumers report an outage
		}
		for w := range b.reading.Range {
			if sub := w.(*backends.Window).Subscription; !slices.Contains(known, queueOf(sub)) {
				_ = b.declare(ctx, sub) // the next round tries again
			}
		}
	})
}

// Backlog implements [backends.Manager].
func (b *Backend) Backlog(ctx context.Context, sub backends.Subscription) (n int64, err error) {
	return tables.Queue.Count(ctx, b.db.Pool(), queueOf(sub))
}

// Remove implements [backends.Manager].
func (b *Backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	name := queueOf(sub)
	if err := b.Forget(ctx, sub); err != nil {
		return err
	}
	if err := b.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return queue.Unsubscribe(ctx, tx, name) }); err != nil {
		return err
	}
	return tables.Queue.Empty(ctx, b.db.Pool(), name, func(rows []tables.Content) error {
		messages := make([]*message.Message, len(rows))
		for i, row := range rows {
			messages[i] = row.Message
		}
		return keep(messages)
	})
}
