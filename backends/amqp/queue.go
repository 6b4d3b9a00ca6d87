package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"math"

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
		return refused(fmt.Errorf("handler %q is ordered, and a TTL, drop-head or a delivery limit "+
			"would let messages overtake a dropped one: remove the setting", q.sub.Handler))
	}
	return nil
}

func (q queue) arguments() amqp091.Table {
	args := typeArguments(q.kind, q.DeliveryLimit)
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

// declare creates what the subscription owns, and checks that the rest is there.
func (q queue) declare(ch *amqp091.Channel, declareDeadLetters func() error) error {
	if q.Existing {
		if _, err := q.inspect(ch); !isDenial(err) {
			return err
		}
		return nil // a broker may let a user read a queue that it may not inspect
	}
	if err := q.route.declare(ch); err != nil {
		return err
	}
	if err := declareDeadLetters(); err != nil {
		return err
	}
	if _, err := ch.QueueDeclare(q.Name, true, false, false, false, q.arguments()); err != nil {
		return err
	}
	return q.bind(ch)
}

// A queue has two bindings, told apart by these arguments, and still gets each message once.
// On RabbitMQ 4, a binding made just as its exchange is deleted stays on record but never routes
// again, and binding anew changes nothing. One deletion can catch only one of the two.
var bindings = [...]amqp091.Table{nil, {"millrace": "spare"}}

func bind(ch *amqp091.Channel, queue, key, exchange string) error {
	for _, args := range bindings {
		if err := ch.QueueBind(queue, key, exchange, false, args); err != nil {
			return err
		}
	}
	return nil
}

func (q queue) bind(ch *amqp091.Channel) error {
	return bind(ch, q.Name, q.route.RoutingKey, q.route.Exchange)
}

func (q queue) unbind(ch *amqp091.Channel) error {
	return unbind(ch, q.Name, q.route.RoutingKey, q.route.Exchange)
}

func unbind(ch *amqp091.Channel, queue, key, exchange string) error {
	for _, args := range bindings {
		if err := ch.QueueUnbind(queue, key, exchange, args); err != nil {
			return err
		}
	}
	return nil
}

func (q queue) inspect(ch *amqp091.Channel) (amqp091.Queue, error) {
	return ch.QueueDeclarePassive(q.Name, true, false, false, false, nil)
}

// explain turns a failed declaration into advice, and into ErrRefused if it needs a person.
func (q queue) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case hasCode(err, amqp091.PreconditionFailed):
		err = refused(fmt.Errorf("%w: match the broker in the config, mark it as existing, or remove the subscription first", err))
	case isMissing(err) && (q.Existing || q.route.Existing):
		err = refused(errors.Join(err, errors.New("it is configured as existing, so its owner must create it")))
	case isDenial(err):
		err = q.declareGrant(err)
	case isObjection(err):
		err = refused(err)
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
