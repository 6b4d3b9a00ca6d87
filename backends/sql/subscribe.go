package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

func queueOf(sub backends.Subscription) string {
	return tables.BusQueue(sub.Service, sub.Handler, sub.Ordered)
}

func check(sub backends.Subscription) error {
	err := errors.Join(envelope.CheckName("service", sub.Service), envelope.CheckName("handler", sub.Handler), envelope.CheckName("topic", sub.Topic))
	if err != nil {
		return fmt.Errorf("%w: %w", backends.ErrRefused, err)
	}
	return nil
}

// Declare implements [backends.Backend].
func (b *Backend) Declare(ctx context.Context, sub backends.Subscription) error {
	if err := check(sub); err != nil {
		return err
	}
	name := queueOf(sub)
	_, err := queue.Subscribe(ctx, b.db, tables.Subscription{
		Queue: name, Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, Ordered: sub.Ordered, Transport: tables.TransportBus,
	}, 0)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.undeclared, name)
	if _, mismatch := errors.AsType[*queue.MismatchError](err); mismatch {
		return fmt.Errorf("%w: %w", backends.ErrRefused, err)
	} else if err != nil {
		b.undeclared[name] = sub
	}
	return err
}

// declareLate catches up with what [Backend.Declare] could not do.
func (b *Backend) declareLate(ctx context.Context) error {
	if b.open.Err() != nil {
		return errClosed
	}
	b.mu.Lock()
	late := maps.Clone(b.undeclared)
	b.mu.Unlock()
	for _, sub := range late {
		if err := b.Declare(ctx, sub); err != nil {
			return fmt.Errorf("declare %s: %s", sub.Handler, err.Error()) // unwrapped: no message is being refused
		}
	}
	return nil
}

// Consume implements [backends.Backend].
func (b *Backend) Consume(ctx context.Context, sub backends.Subscription) (<-chan *message.Message, error) {
	if err := check(sub); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open.Err() != nil {
		return nil, errClosed
	}
	prefetch := cmp.Or(max(sub.Prefetch, 0), b.cfg.Prefetch)
	out := make(chan *message.Message, prefetch)
	b.consumers.Go(func() {
		defer close(out)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(b.open, cancel)()
		if timing.Retry(ctx, func() error { return b.declareLate(ctx) }, func(err error) { b.db.Trouble("declare", err) }) != nil {
			return
		}

		consumer := queue.NewConsumer(b.db, queue.Config{
			Queue: queueOf(sub), Ordered: sub.Ordered, Series: true, Limit: prefetch, Bytes: max(sub.PrefetchBytes, 0), Lease: b.cfg.Lease,
		})
		defer consumer.Close()
		consumer.Feed(ctx, ctx, func(d *queue.Delivery) bool {
			if d.First && !sub.Ordered { // a row that was given back with its series looks new
				d.Message.SetContext(backends.WithFirstDelivery(d.Message.Context()))
			}
			select {
			case out <- d.Message:
				return true
			case <-ctx.Done():
				return false
			}
		})
		for len(out) > 0 { // these go back to the queue
			select {
			case <-out:
			default:
			}
		}
	})
	return out, nil
}

func (b *Backend) inGroup(topic string) backends.Subscription {
	return backends.Subscription{Service: b.cfg.Group, Handler: topic, Topic: topic}
}

// SubscribeInitialize makes the group collect a topic before anyone subscribes.
func (b *Backend) SubscribeInitialize(topic string) error { return b.Declare(b.open, b.inGroup(topic)) }

// Subscribe declares and consumes the topic in the configured group. It works while the database is away.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if err := b.Declare(ctx, b.inGroup(topic)); errors.Is(err, backends.ErrRefused) {
		return nil, err
	}
	return b.Consume(ctx, b.inGroup(topic))
}

// Backlog implements [backends.Manager].
func (b *Backend) Backlog(ctx context.Context, sub backends.Subscription) (n int64, err error) {
	return tables.Queue.Count(ctx, b.db.Pool(), queueOf(sub))
}

// Remove implements [backends.Manager].
func (b *Backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	name := queueOf(sub)
	b.mu.Lock()
	delete(b.undeclared, name)
	b.mu.Unlock()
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
