package amqp

import (
	"context"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// DeadLetters delivers what the broker dropped from the service's queues. Until they are acked, the
// messages wait in the queue "service/dead/letters".
func (b *Backend) DeadLetters(ctx context.Context, service string) (<-chan backends.DeadLetter, error) {
	if err := envelope.CheckName("service", service); err != nil {
		return nil, refused(err)
	}
	c := &consumer[backends.DeadLetter]{
		backend: b, queue: deadLetterName(service),
		out: make(chan backends.DeadLetter, 16), window: newWindow(16, 0, false),
		nack: func(letter backends.DeadLetter) bool { return letter.Message.Nack() },
		wrap: func(d *amqp091.Delivery, msg *message.Message) backends.DeadLetter {
			return b.deadLetter(service, d, msg)
		},
		declare: func(ctx context.Context, conn *connection) error {
			return conn.call(ctx, func(ch *amqp091.Channel) error { return declareDeadLetters(ch, service, b.cfg.QueueType) })
		},
	}
	return c.start(ctx)
}

func (b *Backend) deadLetter(service string, d *amqp091.Delivery, msg *message.Message) backends.DeadLetter {
	var death amqp091.Table
	if deaths, _ := d.Headers["x-death"].([]any); len(deaths) > 0 {
		death, _ = deaths[0].(amqp091.Table) // the latest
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
	for topic := range c.Topics {
		if route := c.route(topic); route.Exchange == exchange && route.RoutingKey == routingKey {
			return topic
		}
	}
	return exchange
}
