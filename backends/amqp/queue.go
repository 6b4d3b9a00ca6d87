package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	orderedSuffix = "/ordered"
	// RabbitMQ 4 drops a message after 20 deliveries unless told otherwise, and 3.10 does not understand -1 as "no limit".
	endlessDeliveries = math.MaxInt32
)

// queue is a subscription as the broker sees it.
type queue struct {
	Queue
	sub   backends.Subscription
	route Topic
	kind  string
}

// queue fills in a subscription's settings and checks its names.
func (c Config) queue(sub backends.Subscription) (queue, error) {
	sub.Prefetch, sub.PrefetchBytes = 0, 0 // they are the consumer's, and not the queue's
	q := queue{Queue: c.Queues[sub.Handler], sub: sub, route: c.route(sub.Topic), kind: c.QueueType}
	name := sub.Service + "/" + sub.Handler
	if sub.Ordered {
		name += orderedSuffix
	}
	q.Name = cmp.Or(q.Name, name)
	q.Overflow = cmp.Or(q.Overflow, rejectPublish)
	return q, sub.Check()
}

func (q queue) checkOrder() error {
	if q.sub.Ordered && (q.TTL > 0 || q.DeliveryLimit > 0 || q.Overflow == dropHead) {
		return backends.Refusal(fmt.Errorf("handler %q is ordered, and a TTL, drop-head or a delivery limit "+
			"would let messages overtake a dropped one: remove the setting", q.sub.Handler))
	}
	return nil
}

func (q queue) arguments() amqp091.Table {
	args := typeArguments(q.kind, q.DeliveryLimit)
	if q.sub.Transient {
		args["x-message-ttl"], args["x-expires"] = time.Minute.Milliseconds(), (2 * time.Minute).Milliseconds()
		return args
	}
	args["x-dead-letter-exchange"] = deadLetterName(q.sub.Service)
	args["x-overflow"] = q.Overflow
	if q.kind == quorum && q.Overflow == rejectPublish {
		args["x-dead-letter-strategy"] = "at-least-once"
	}
	if q.sub.Ordered {
		args["x-single-active-consumer"] = true
	}
	if q.TTL > 0 {
		args["x-message-ttl"] = q.TTL.Milliseconds()
	}
	if q.MaxLength > 0 {
		args["x-max-length"] = int64(q.MaxLength)
	}
	return args
}

func typeArguments(kind string, deliveryLimit int) amqp091.Table {
	args := amqp091.Table{"x-queue-type": kind}
	if kind == quorum {
		args["x-delivery-limit"] = int64(cmp.Or(deliveryLimit, endlessDeliveries))
	}
	return args
}

func createQueue(name string, args amqp091.Table) step {
	return func(ch *amqp091.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, args)
		return err
	}
}

type binding struct{ queue, key, exchange string }

func (q queue) binding() binding { return binding{q.Name, q.route.RoutingKey, q.route.Exchange} }

// A binding is made twice, once with this argument, and the queue still gets each message once.
// On RabbitMQ 4, a binding made just as its exchange is deleted stays on record but never routes
// again, and binding anew changes nothing. One deletion can catch only one of the two.
var spare = amqp091.Table{"millrace": "spare"}

func (b binding) bind(ch *amqp091.Channel) error {
	if err := ch.QueueBind(b.queue, b.key, b.exchange, false, nil); err != nil {
		return err
	}
	return ch.QueueBind(b.queue, b.key, b.exchange, false, spare)
}

func (b binding) unbind(ch *amqp091.Channel) error {
	if err := ch.QueueUnbind(b.queue, b.key, b.exchange, nil); err != nil {
		return err
	}
	return ch.QueueUnbind(b.queue, b.key, b.exchange, spare)
}

func (q queue) inspect(ctx context.Context, conn *connection) (amqp091.Queue, error) {
	var state amqp091.Queue
	if err := conn.call(ctx, func(ch *amqp091.Channel) (err error) {
		state, err = ch.QueueDeclarePassive(q.Name, true, false, false, false, nil)
		return err
	}); err != nil {
		return amqp091.Queue{}, err
	}
	return state, nil
}

// explain turns a failed declaration into advice, and into ErrRefused if it needs a person.
func (q queue) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case hasCode(err, amqp091.PreconditionFailed):
		err = backends.Refusal(fmt.Errorf("%w: match the broker in the config, mark it as existing, or remove the subscription first", err))
	case isMissing(err) && (q.Existing || q.route.Existing):
		err = backends.Refusal(errors.Join(err, errors.New("it is configured as existing, so its owner must create it")))
	case isDenial(err):
		err = q.declareGrant(err)
	case isObjection(err):
		err = backends.Refusal(err)
	}
	return fmt.Errorf("declare queue %q: %w", q.Name, err)
}

// declare creates the exchange, or checks that an existing one is there.
func (t Topic) declare(ch *amqp091.Channel) error {
	if t.Existing {
		return ch.ExchangeDeclarePassive(t.Exchange, t.ExchangeType, true, false, false, false, nil)
	}
	return stock.DefaultTopologyBuilder{}.ExchangeDeclare(ch, t.Exchange, stock.Config{
		Exchange: stock.ExchangeConfig{Type: t.ExchangeType, Durable: true},
	})
}

// matches reports whether a queue that is bound with the topic's key gets a message with this key.
// An existing exchange may be of any type, whatever the config says.
func (t Topic) matches(key string) bool {
	switch {
	case t.ExchangeType == amqp091.ExchangeDirect:
		return key == t.RoutingKey
	case t.ExchangeType == amqp091.ExchangeFanout && !t.Existing:
		return true
	}
	return envelope.MatchesPattern(t.RoutingKey, key)
}
