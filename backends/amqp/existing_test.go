//go:build integration

package amqp_test

import (
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

// foreignTopology makes an exchange and a queue that belong to someone else, with an argument of their own.
func (f *fixture) foreignTopology(exchangeType, binding string) (exchange, queue string) {
	f.Helper()
	exchange = f.plainExchange(testenv.Name(f, "their.exchange"), exchangeType, false)
	queue = f.plainQueue(testenv.Name(f, "their.queue"), amqp091.Table{"x-queue-type": f.queueType, "x-max-length": int32(1000)})
	require.NoError(f, f.plain().QueueBind(queue, binding, exchange, false, nil))
	return exchange, queue
}

func TestAttachToExistingTopology(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		for exchangeType, binding := range map[string]string{"direct": "order.paid", "topic": "order.*"} {
			exchange, queue := f.foreignTopology(exchangeType, binding)
			b := f.open(amqp.Config{
				Topics: map[string]amqp.Topic{f.sub.Topic: {Exchange: exchange, RoutingKey: "order.paid", Existing: true}},
				Queues: map[string]amqp.Queue{f.sub.Handler: {Name: queue, Existing: true}},
			})
			messages := f.consume(b, f.sub)
			require.NoError(f, f.send(b, "ours"))
			f.plainPublish(exchange, "order.paid", amqp091.Publishing{MessageId: "theirs"})
			f.await(messages, "ours", "theirs")

			require.NoError(f, b.Remove(f.Context(), f.sub, nil))
			assert.True(f, f.hasQueue(queue), "Remove leaves it to its owner")
			// Without its owner's binding the queue gets nothing, so Millrace has made none.
			require.NoError(f, f.plain().QueueUnbind(queue, binding, exchange, nil))
			assert.ErrorIs(f, f.send(b, "unbound"), backends.ErrUnroutable)
		}
		assert.False(f, f.hasQueue(f.queue()) || f.hasQueue(f.deadLetterQueue()), "a queue was declared")
		assert.False(f, f.hasExchange(f.sub.Topic) || f.hasExchange(f.deadLetterQueue()), "an exchange was declared")
	})
}

func TestOurQueueOnAnExistingExchange(t *testing.T) {
	f := shared(t)
	exchange := f.plainExchange(testenv.Name(t, "their.exchange"), "topic", false)
	b := f.open(amqp.Config{Topics: map[string]amqp.Topic{f.sub.Topic: {Exchange: exchange, RoutingKey: "order.#", Existing: true}}})
	messages := f.consume(b, f.sub)
	f.plainPublish(exchange, "user.created", amqp091.Publishing{MessageId: "other"})
	f.plainPublish(exchange, "order.paid.eu", amqp091.Publishing{MessageId: "wanted"})
	assert.Equal(t, "wanted", testenv.Receive(t, messages).UUID)
}

func TestWhatIsConfiguredAsExistingMustExist(t *testing.T) {
	f := shared(t)
	err := f.withQueue(amqp.Queue{Existing: true}).Declare(t.Context(), f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "its owner must create it")

	b := f.open(amqp.Config{Topics: map[string]amqp.Topic{f.sub.Topic: {Existing: true}}})
	assert.ErrorIs(t, b.Declare(t.Context(), f.sub), backends.ErrRefused)
	assert.ErrorIs(t, f.send(b, "a"), backends.ErrUnroutable)
	assert.False(t, f.hasQueue(f.queue()) || f.hasExchange(f.sub.Topic))
}

func TestAClashNamesTheArgument(t *testing.T) {
	f := shared(t)
	f.declare(f.open(amqp.Config{}), f.sub)
	for argument, cfg := range map[string]amqp.Config{
		"x-message-ttl":    {Queues: map[string]amqp.Queue{f.sub.Handler: {TTL: time.Hour}}},
		"x-max-length":     {Queues: map[string]amqp.Queue{f.sub.Handler: {MaxLength: 5}}},
		"x-delivery-limit": {Queues: map[string]amqp.Queue{f.sub.Handler: {DeliveryLimit: 5}}},
		"type":             {Topics: map[string]amqp.Topic{f.sub.Topic: {ExchangeType: "direct"}}},
	} {
		err := f.open(cfg).Declare(t.Context(), f.sub)
		require.ErrorIs(t, err, backends.ErrRefused, argument)
		assert.ErrorContains(t, err, "'"+argument+"'")
		assert.ErrorContains(t, err, f.queue())
		assert.ErrorContains(t, err, "mark it as existing")
	}
}

func TestALateClashHoldsOnlyItsOwnTopic(t *testing.T) {
	f := shared(t)
	f.plainQueue(f.queue(), nil)
	url, link := testenv.LinkAMQP(t)
	link.Cut()
	b := f.open(amqp.Config{URLs: []string{url}})
	f.requireUnavailable(b.Declare(t.Context(), f.sub))
	link.Heal()

	other := backends.Subscription{Service: f.sub.Service, Handler: "other", Topic: testenv.Name(t, "topic")}
	messages := f.consume(b, other)
	require.NoError(t, b.Publish(other.Topic, order()))
	f.requireOrder(testenv.Receive(t, messages))
	err := f.send(b, "held")
	require.ErrorIs(t, err, backends.ErrFull)
	assert.ErrorContains(t, err, "inequivalent arg")

	f.deleteQueue(f.plain(), f.queue())
	f.sendAfterOutage(b, "released")
	f.await(f.consume(b, f.sub), "released")
}
