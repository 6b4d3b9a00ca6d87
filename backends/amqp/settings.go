package amqp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rabbitmq/amqp091-go"
)

// maxTTL is RabbitMQ's limit.
const maxTTL = 3650 * 24 * time.Hour

// Choices returns the values of "queue_type", "exchange_type" or "overflow". The first is the default.
func Choices(key string) []string {
	return map[string][]string{
		"queue_type":    {quorum, classic},
		"exchange_type": {amqp091.ExchangeFanout, amqp091.ExchangeDirect, amqp091.ExchangeTopic},
		"overflow":      {rejectPublish, dropHead},
	}[key]
}

// Problems is told what is wrong with a setting, under its key in the config file. The text never quotes a value.
type Problems func(key, text string)

func (fail Problems) require(ok bool, key, text string) {
	if !ok {
		fail(key, text)
	}
}

func (fail Problems) choice(key string, value *string) {
	options := Choices(key)
	*value = cmp.Or(*value, options[0])
	fail.require(slices.Contains(options, *value), key, "must be one of "+strings.Join(options, ", "))
}

func (fail Problems) shortString(key, value string) {
	fail.require(len(value) <= maxShortString, key, fmt.Sprintf("is longer than the %d bytes that AMQP allows: shorten it", maxShortString))
}

// Resolve checks the settings of the named topic, and fills in their defaults.
func (t Topic) Resolve(name string, fail Problems) Topic {
	fail.shortString("exchange", t.Exchange)
	fail.shortString("routing_key", t.RoutingKey)
	fail.require(t.RoutingKey == "" || t.ExchangeType != "" || t.Existing, "exchange_type",
		"is required with routing_key, which the default type ignores: write direct or topic to route by the key, or fanout to give each handler every message")
	fail.choice("exchange_type", &t.ExchangeType)
	t.Exchange = cmp.Or(t.Exchange, name)
	return t
}

// Resolve checks the settings, and fills in their defaults. It leaves Name alone, whose default depends on the subscription.
func (q Queue) Resolve(queueType string, fail Problems) Queue {
	const positive = "must be more than 0; leave it out for the default"
	fail.shortString("name", q.Name)
	fail.require(q.TTL >= 0, "ttl", positive)
	fail.require(q.TTL <= 0 || q.TTL >= time.Millisecond && q.TTL <= maxTTL, "ttl", "must be between 1ms and 3650d")
	fail.require(q.MaxLength >= 0, "max_length", positive)
	fail.choice("overflow", &q.Overflow)
	fail.require(q.DeliveryLimit >= 0, "delivery_limit", positive)
	fail.require(q.DeliveryLimit == 0 || queueType != classic, "delivery_limit", "needs a quorum queue: remove it, or set transport.queue_type to quorum")
	fail.require(!q.Existing || q.TTL == 0 && q.MaxLength == 0 && q.DeliveryLimit == 0 && q.Overflow != dropHead, "existing",
		"leaves the queue as its owner declared it: remove ttl, max_length, overflow and delivery_limit")
	return q
}
