package amqp

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"
)

// A policy's TTL wins over a queue's arguments, and a policy for a service's queues usually matches
// names that start with the service. So dead letters wait in a protected queue with another name.
//
// The plain queue, which is named like the dead-letter exchange, keeps the arguments that earlier
// releases declare. It is always read. It is bound only if the user may not declare the protected one.

// deadLetterName names a service's dead-letter exchange and its plain queue. No handler's default queue can have it.
func deadLetterName(service string) string { return service + "/dead/letters" }

func protectedName(service string) string { return "millrace/dead-letters/" + service }

// protectedArguments guard against a policy that matches the protected queue too. A full queue rejects,
// so the letter stays in the handler's queue. What expires is sent to an exchange that does not exist,
// and a quorum queue keeps such a message until an operator creates the exchange.
func protectedArguments(service, kind string) amqp091.Table {
	args := typeArguments(kind, 0)
	args["x-overflow"] = rejectPublish
	// With this argument the broker also checks that the user may read the queue.
	args["x-dead-letter-exchange"] = protectedName(service)
	if kind == quorum {
		args["x-dead-letter-strategy"] = "at-least-once"
	}
	return args
}

func (t *topology) isProtected(service string) bool {
	_, unprotected := t.unprotected.Load(service)
	return !unprotected
}

// declareDeadLetters creates the service's dead-letter exchange, and the queue that collects from it.
func (b *Backend) declareDeadLetters(ctx context.Context, conn *connection, service string) (denial error) {
	name := deadLetterName(service)
	if err := conn.call(ctx, Topic{Exchange: name, ExchangeType: amqp091.ExchangeFanout}.declare); err != nil {
		return err
	}
	if b.isProtected(service) {
		create := createQueue(protectedName(service), protectedArguments(service, b.cfg.QueueType))
		if denial = conn.call(ctx, create, b.bindDeadLetters(service)); !isDenial(denial) {
			return denial
		}
	}
	plain := stock.NewDurablePubSubConfig("", nil)
	plain.Queue.Arguments = typeArguments(b.cfg.QueueType, 0)
	if err := conn.call(ctx, func(ch *amqp091.Channel) error {
		return plain.TopologyBuilder.BuildTopology(ch, name, name, plain, watermill.NopLogger{})
	}); err != nil {
		return err
	}
	// So only the protected queue is forbidden. It is given up until a restart, so that the broker's log does not fill with refusals.
	if _, known := b.unprotected.LoadOrStore(service, true); !known {
		b.cfg.Logger.Warn("dead letters wait in a queue that the service's policies may match", "queue", name,
			"fix", fmt.Sprintf("grant configure, write and read on %q, and restart", protectedName(service)), "error", denial)
	}
	return nil
}

// bindDeadLetters binds the queue that is in use. An earlier release binds the plain queue again for as
// long as it runs. Both queues then get each letter, and the poison store drops the second copy.
func (t *topology) bindDeadLetters(service string) step {
	plain := binding{queue: deadLetterName(service), exchange: deadLetterName(service)}
	protected := binding{queue: protectedName(service), exchange: plain.exchange}
	if !t.isProtected(service) {
		return plain.bind
	}
	_, collecting := t.collecting.Load(service)
	return func(ch *amqp091.Channel) error {
		if err := protected.bind(ch); err != nil || !collecting {
			return err
		}
		return plain.unbind(ch)
	}
}
