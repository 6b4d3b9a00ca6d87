package amqp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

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
		return nil, backends.Refusal(err)
	}
	out := make(chan backends.DeadLetter)
	err := b.Go(ctx, func(ctx context.Context) {
		defer close(out)
		var running sync.WaitGroup
		for _, c := range b.deadLetterConsumers(service) {
			messages, err := b.ConsumeWith(ctx, backends.Subscription{Service: service, Handler: "(dead letters)", Prefetch: deadLetterPrefetch}, c.attach)
			if err != nil {
				break // the backend has closed
			}
			running.Go(func() {
				for msg := range messages {
					select {
					case out <- b.deadLetter(service, msg):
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

func (b *Backend) deadLetterConsumers(service string) []*consumer {
	queues := b.find(func(r *remembered) bool { return r.sub.Service == service })
	allExisting := len(queues) > 0 && !slices.ContainsFunc(queues, func(r *remembered) bool { return !r.Existing })
	// A queue that Millrace declared, and that was marked existing later, still sends its dead letters here.
	if allExisting && !slices.ContainsFunc(queues, func(r *remembered) bool { return strings.HasPrefix(r.Name, service+"/") }) {
		return nil
	}
	plain, protected := deadLetterName(service), protectedName(service)
	explain := func(err error) error {
		if isDenial(err) {
			return denied(err, fmt.Sprintf("configure, write and read on %q and %q", plain, protected))
		}
		return err
	}
	return []*consumer{
		{backend: b, queue: plain, optional: allExisting, declare: func(ctx context.Context, conn *connection) error {
			return explain(conn.call(ctx, createQueue(plain, typeArguments(b.cfg.QueueType, 0))))
		}},
		{backend: b, queue: protected, optional: allExisting, declare: func(ctx context.Context, conn *connection) error {
			b.collecting.Store(service, true)
			if err := b.declareDeadLetters(ctx, conn, service); err != nil || b.isProtected(service) {
				return explain(err)
			}
			return errNotNeeded
		}},
	}
}

// A death is the broker's record of why a queue dropped a message.
type death struct{ Queue, Exchange, Reason string }

func (b *Backend) deadLetter(service string, msg *message.Message) backends.DeadLetter {
	var deaths []death                                           // the latest first
	_ = json.Unmarshal([]byte(msg.Metadata["x-death"]), &deaths) // a letter without that record counts as rejected
	var last death
	if i := slices.IndexFunc(deaths, func(d death) bool { return d.Queue != protectedName(service) }); i >= 0 {
		last = deaths[i]
		if _, shown := msg.Metadata[envelope.AMQPExchange]; shown {
			msg.Metadata[envelope.AMQPExchange] = last.Exchange // the producer's, not the dead-letter exchange
		}
	}
	letter := backends.DeadLetter{Reason: "rejected", Message: msg}
	switch last.Reason {
	case "maxlen":
		letter.Reason = "overflowed"
	case "expired", "delivery_limit":
		letter.Reason = last.Reason
	}
	if known := b.find(func(r *remembered) bool { return r.Name == last.Queue }); len(known) > 0 {
		letter.Handler, letter.Topic = known[0].sub.Handler, known[0].sub.Topic
		return letter
	}
	// The handler runs in another process of the service, or is gone.
	letter.Handler = b.cfg.handlerOf(service, last.Queue)
	letter.Topic = b.cfg.topicOf(last.Exchange, msg.Metadata[envelope.AMQPRoutingKey])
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
