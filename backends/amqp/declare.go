package amqp

import (
	"context"
	"errors"
	"fmt"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// ask gives the broker five seconds to answer questions on the consuming connection.
func (b *Backend) ask(ctx context.Context, questions func(context.Context, *connection) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := b.consuming.get(ctx)
	if err != nil {
		return err
	}
	return questions(ctx, conn)
}

// declare creates the subscription's exchange, queue and binding, and keeps them in place from then on.
func (b *Backend) declare(ctx context.Context, sub backends.Subscription) error {
	r, err := b.remember(sub)
	if err != nil {
		return err
	}
	if err = b.declareQueue(ctx, r); errors.Is(err, backends.ErrRefused) {
		b.forget(r.queue)
	}
	return err
}

// redeclare never gives a subscription up. Sending would then serve the topic's other handlers and skip this one.
func (b *Backend) redeclare(ctx context.Context, sub backends.Subscription) (err error) {
	q, _ := b.cfg.queue(sub) // remember has checked it
	for _, r := range b.find(func(r *remembered) bool { return r.sub == q.sub }) {
		if problem := r.problem.Load(); problem != nil {
			return *problem
		}
		switch err = b.declareQueue(ctx, r); {
		case errors.Is(err, backends.ErrDenied):
			err = fmt.Errorf("the topic waits for a subscription: %w", err)
		case errors.Is(err, backends.ErrRefused), hasCode(err, amqp091.NotFound):
			err = fmt.Errorf("%w: the topic waits for a subscription: %s", backends.ErrFull, err.Error())
		default:
			return err
		}
		r.problem.Store(&err)
	}
	return err
}

// declareQueue creates what the subscription owns, and checks that the rest is there.
func (b *Backend) declareQueue(ctx context.Context, r *remembered) error {
	err := b.ask(ctx, func(ctx context.Context, conn *connection) error {
		if r.Existing {
			if _, err := r.inspect(ctx, conn); !isDenial(err) {
				return err
			}
			return nil // a broker may let a user read a queue that it may not inspect
		}
		if err := conn.call(ctx, r.route.declare); err != nil {
			return err
		}
		if !r.sub.Transient {
			if err := b.declareDeadLetters(ctx, conn, r.sub.Service); err != nil {
				return err
			}
		}
		return conn.call(ctx, createQueue(r.Name, r.arguments()), r.binding().bind)
	})
	r.declared.Store(err == nil)
	r.problem.Store(nil)
	return r.explain(err)
}

// declareExchange makes sure that a publisher's exchange is there.
func (b *Backend) declareExchange(ctx context.Context, conn *connection, topic string) error {
	b.mu.Lock()
	known := b.exchanges[topic]
	b.mu.Unlock()
	if known {
		return nil
	}
	if err := envelope.CheckName("topic", topic); err != nil {
		return backends.Refusal(err)
	}
	route := b.cfg.route(topic)
	switch err := conn.call(ctx, route.declare); {
	case isDenial(err) && route.Existing:
		return route.publishGrant(err)
	case isDenial(err): // someone else may have declared it, so a user who may only write to it can still publish
		if route.Existing = true; conn.call(ctx, route.declare) != nil {
			return denied(err, fmt.Sprintf("configure and write on exchange %q (write is enough once the exchange exists)", route.Exchange))
		}
	case isMissing(err):
		return fmt.Errorf("%w: exchange %q is configured as existing and is not there", backends.ErrUnroutable, route.Exchange)
	case isObjection(err): // not the fault of any message, so none may become poison
		return fmt.Errorf("%w: the topic waits for exchange %q: match the broker in the config, or mark the topic as existing: %s",
			backends.ErrFull, route.Exchange, err.Error())
	case err != nil:
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.exchanges[topic] = true
	return nil
}
