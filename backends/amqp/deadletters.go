package amqp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

const deadLetterPrefetch = 16

// DeadLetters delivers what the broker dropped from the service's queues. Until they are acked, the
// messages wait in the queue "millrace/dead-letters/service" or "service/dead/letters".
//
// If all the subscriptions that this backend has declared for the service are on existing queues, it declares nothing.
func (b *Backend) DeadLetters(ctx context.Context, service string) (<-chan backends.DeadLetter, error) {
	if err := envelope.CheckName("service", service); err != nil {
		return nil, refused(err)
	}
	out := make(chan backends.DeadLetter)
	err := b.Go(ctx, func(ctx context.Context) {
		defer close(out)
		var running sync.WaitGroup
		for _, consumer := range b.deadLetterConsumers(service) {
			messages, err := b.ConsumeWith(ctx, backends.Subscription{Service: service, Handler: "(dead letters)", Prefetch: deadLetterPrefetch}, consumer)
			if err != nil {
				break // the backend has closed
			}
			running.Go(func() {
				for msg := range messages {
					select {
					case out <- msg.Context().Value(letterKey{}).(backends.DeadLetter):
					case <-ctx.Done():
					}
				}
			})
		}
		<-ctx.Done()
		running.Wait()
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

type (
	letterKey    struct{}
	makeConsumer = func(*backends.Window) (backends.Session, error)
)

func (b *Backend) deadLetterConsumers(service string) []makeConsumer {
	t := b.topology
	queues := t.find(func(r *remembered) bool { return r.sub.Service == service })
	allExisting := len(queues) > 0 && !slices.ContainsFunc(queues, func(r *remembered) bool { return !r.Existing })
	// A queue that Millrace declared, and that was marked existing later, still sends its dead letters here.
	if allExisting && !slices.ContainsFunc(queues, func(r *remembered) bool { return strings.HasPrefix(r.Name, service+"/") }) {
		return nil
	}
	read := func(queue string, declare func(*connection, *amqp091.Channel) error) makeConsumer {
		return func(w *backends.Window) (backends.Session, error) {
			c := b.newConsumer(w, queue)
			c.optional = allExisting
			c.describe = func(ctx context.Context, d *amqp091.Delivery, msg *message.Message) context.Context {
				return context.WithValue(ctx, letterKey{}, b.deadLetter(service, d, msg))
			}
			c.declare = func(ctx context.Context, conn *connection) error {
				if allExisting {
					return nil
				}
				err := conn.call(ctx, func(ch *amqp091.Channel) error { return declare(conn, ch) })
				if isDenial(err) {
					return denied(err, fmt.Sprintf("configure, write and read on %q and %q", deadLetterName(service), protectedName(service)))
				}
				return err
			}
			return c.session, nil
		}
	}
	return []makeConsumer{
		read(deadLetterName(service), func(_ *connection, ch *amqp091.Channel) error { return t.declarePlainQueue(ch, service) }),
		read(protectedName(service), func(conn *connection, ch *amqp091.Channel) error {
			t.startCollecting(service)
			err := t.declareDeadLetters(conn, ch, service)
			if err == nil && t.deadLetterState(service).unprotected {
				return errNotNeeded
			}
			return err
		}),
	}
}

// lastDeath returns the broker's record of why a handler's queue dropped the message.
func lastDeath(service string, d *amqp091.Delivery) amqp091.Table {
	deaths, _ := d.Headers["x-death"].([]any) // the latest first
	for _, entry := range deaths {
		if death, _ := entry.(amqp091.Table); text(death["queue"]) != protectedName(service) {
			return death
		}
	}
	return nil
}

func (b *Backend) deadLetter(service string, d *amqp091.Delivery, msg *message.Message) backends.DeadLetter {
	death := lastDeath(service, d)
	if _, shown := msg.Metadata[envelope.AMQPExchange]; shown && death != nil {
		msg.Metadata[envelope.AMQPExchange] = text(death["exchange"]) // the producer's, not the dead-letter exchange
	}
	letter := backends.DeadLetter{Reason: "rejected", Message: msg}
	switch reason := text(death["reason"]); reason {
	case "maxlen":
		letter.Reason = "overflowed"
	case "expired", "delivery_limit":
		letter.Reason = reason
	}

	queue := text(death["queue"])
	if known := b.topology.find(func(r *remembered) bool { return r.Name == queue }); len(known) > 0 {
		letter.Handler, letter.Topic = known[0].sub.Handler, known[0].sub.Topic
		return letter
	}
	// The handler runs in another process of the service, or is gone.
	letter.Handler = b.cfg.handlerOf(service, queue)
	letter.Topic = b.cfg.topicOf(text(death["exchange"]), d.RoutingKey)
	return letter
}

func (c Config) handlerOf(service, queue string) string {
	for handler, q := range c.Queues {
		if q.Name != "" && q.Name == queue {
			return handler
		}
	}
	return strings.TrimSuffix(strings.TrimPrefix(queue, service+"/"), orderedSuffix)
}

func (c Config) topicOf(exchange, routingKey string) string {
	found := exchange
	for _, topic := range slices.Sorted(maps.Keys(c.Topics)) {
		switch route := c.route(topic); {
		case route.Exchange != exchange:
		case route.RoutingKey == routingKey:
			return topic
		case route.matches(routingKey):
			found = topic
		}
	}
	return found
}
