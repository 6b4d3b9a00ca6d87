package amqp

import (
	"context"
	"errors"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const tendEvery = 5 * time.Second

// declare creates the subscription's exchange, queue and binding, and keeps them in place from then
// on. It gives the broker five seconds. After an error other than ErrRefused, such as ErrDenied, the
// subscription is still remembered, and is declared before the next message is sent.
func (b *Backend) declare(ctx context.Context, sub backends.Subscription) error {
	r, err := b.remember(sub)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := b.consuming.get(ctx)
	if err != nil {
		return err
	}
	if _, err = b.topology.declare(ctx, conn, r); errors.Is(err, backends.ErrRefused) {
		b.topology.forget(r.queue)
	}
	return err
}

func (b *Backend) remember(sub backends.Subscription) (*remembered, error) {
	if sub.Service == "" {
		return nil, refused(errors.New("amqp: set Config.Group to subscribe"))
	}
	q, err := b.cfg.queue(sub)
	if err != nil {
		return nil, err
	}
	if err := q.checkOrder(); err != nil {
		return nil, err
	}
	b.tending.Do(func() { _ = b.Go(context.Background(), b.tend) }) // a closed backend has nothing to tend
	return b.topology.remember(q)
}

// tend keeps the bindings in place. The broker tells a consumer when its queue is deleted, but
// nobody is told when an exchange goes and takes its bindings along.
func (b *Backend) tend(ctx context.Context) {
	timing.Every(ctx, tendEvery, func() {
		// A failure here is an outage, which the dialer logs, and the next round tries again.
		if conn, err := b.consuming.get(ctx); err == nil && b.topology.rebind(ctx, conn) == nil {
			_ = b.topology.restore(ctx, conn)
		}
	})
}

// rebind binds the healthy queues and their dead-letter queues again, and marks the others to be declared again.
func (t *topology) rebind(ctx context.Context, conn *connection) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return t.exclusively(ctx, func() error {
		healthy := t.find(func(r *remembered) bool {
			if r.problem != nil {
				r.epoch = 0
			}
			return r.epoch == t.epoch.Load() && !r.Existing
		})
		err := conn.call(ctx, func(ch *amqp091.Channel) error {
			deadLetters := map[string]bool{}
			for _, r := range healthy {
				err := r.bind(ch)
				if service := r.sub.Service; err == nil && !deadLetters[service] {
					deadLetters[service] = true
					err = t.bindDeadLetters(ch, service)
				}
				if err != nil || ctx.Err() != nil {
					return err
				}
			}
			return nil
		})
		if isMissing(err) {
			t.noteLoss()
			return nil
		}
		return err
	})
}
