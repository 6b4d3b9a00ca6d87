//go:build integration

package amqp_test

import (
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func (f *fixture) protectedQueue() string { return "millrace/dead-letters/" + f.sub.Service }

func (f *fixture) awaitReady(queue string, want int) {
	f.Helper()
	ch := f.plain()
	testenv.Eventually(f, "the length of "+queue, func() bool {
		state, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		require.NoError(f, err)
		return state.Messages == want
	})
}

func (f *fixture) awaitDeadLetters(letters <-chan backends.DeadLetter, reason string, ids ...string) {
	f.Helper()
	for missing := slices.Clone(ids); len(missing) > 0; {
		letter := testenv.Receive(f, letters)
		assert.Equal(f, backends.DeadLetter{Handler: f.sub.Handler, Topic: f.sub.Topic, Reason: reason, Message: letter.Message}, letter)
		missing = slices.DeleteFunc(missing, func(id string) bool { return id == letter.Message.UUID })
		letter.Message.Ack()
	}
}

func (f *fixture) deadLetters(b *amqp.Backend) <-chan backends.DeadLetter {
	letters, err := b.DeadLetters(f.Context(), f.sub.Service)
	require.NoError(f, err)
	return letters
}

// outlastTTL returns when the policy's TTL has passed three more times, measured by the broker.
func (f *fixture) outlastTTL() {
	clock := f.plainQueue(f.sub.Service+"/clock", nil)
	for range 3 {
		f.plainPublish("", clock, amqp091.Publishing{})
		f.awaitReady(clock, 0)
	}
}

func ttlPolicy(f *fixture, _ *servers.RabbitMQ) {
	f.sub.Service = testenv.Name(f, "ttl")
	b, ids := f.open(amqp.Config{}), numbers(20)
	f.declare(b, f.sub)
	require.NoError(f, f.send(b, ids...))
	f.awaitReady(f.queue(), 0)
	f.outlastTTL()
	f.awaitDeadLetters(f.deadLetters(b), "expired", ids...)
}

// The steps are those of docs/rabbitmq.md.
func ttlPolicyOnEverything(f *fixture, broker *servers.RabbitMQ) {
	f.sub.Service = testenv.Name(f, "everything")
	b, ids := f.open(amqp.Config{}), numbers(20)
	f.declare(b, f.sub)
	require.NoError(f, f.send(b, ids...))
	f.awaitReady(f.queue(), 0)
	f.outlastTTL()
	f.awaitReady(f.protectedQueue(), 0)

	_, err := broker.Ctl(f.Context(), "clear_policy", "ttl everywhere")
	require.NoError(f, err)
	letters := f.deadLetters(b)
	testenv.Eventually(f, "the queue", func() bool { return f.hasQueue(f.deadLetterQueue()) })
	exchange := f.plainExchange(f.protectedQueue(), "fanout", false)
	require.NoError(f, f.plain().QueueBind(f.deadLetterQueue(), "", exchange, false, nil))
	f.awaitDeadLetters(letters, "expired", ids...)
}

func noProtectedQueue(f *fixture, _ *servers.RabbitMQ) {
	f.sub.Service = testenv.Name(f, "prefixed")
	log := newLog()
	b := f.open(amqp.Config{URLs: f.as("prefixed"), Logger: log.Logger})
	f.declare(b, f.sub)
	require.NoError(f, f.send(b, "a"))
	require.NoError(f, f.plainReceive(f.queue()).Reject(false))
	f.awaitDeadLetters(f.deadLetters(b), "rejected", "a")
	assert.Contains(f, log.String(), `grant configure, write and read on \"`+f.protectedQueue())
	assert.NotContains(f, log.String(), "consuming is interrupted")
}

func alternateExchange(f *fixture, _ *servers.RabbitMQ) {
	f.sub.Topic = testenv.Name(f, "alternate")
	b := f.open(amqp.Config{})
	require.ErrorIs(f, f.send(b, "a"), backends.ErrUnroutable)
	exchange, queue := f.plainExchange("catch-all", "fanout", false), f.plainQueue(testenv.Name(f, "caught"), nil)
	require.NoError(f, f.plain().QueueBind(queue, "", exchange, false, nil))
	require.NoError(f, f.send(b, "b"), "it counts as sent, although the topic has no subscriber")
	assert.Equal(f, "b", f.plainReceive(queue).MessageId)
}

func overflowPolicy(f *fixture, _ *servers.RabbitMQ) {
	f.sub.Service, f.sub.Ordered = testenv.Name(f, "overflow"), true
	b := f.open(amqp.Config{})
	f.declare(b, f.sub)
	require.NoError(f, f.send(b, "first", "second"))
	f.awaitDeadLetters(f.deadLetters(b), "overflowed", "first")
	assert.Equal(f, "second", testenv.Receive(f, f.consume(b, f.sub)).UUID, "the policy wins over reject-publish, and breaks the order")
}

// plainQueueLikeTheRelease declares and binds the dead-letter queue as the first release does.
func (f *fixture) plainQueueLikeTheRelease() string {
	cfg := stock.NewDurablePubSubConfig("", nil)
	cfg.Queue.Arguments = amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1<<31 - 1)}
	require.NoError(f, cfg.TopologyBuilder.BuildTopology(f.plain(), f.deadLetterQueue(), f.deadLetterQueue(), cfg, watermill.NopLogger{}))
	return f.deadLetterQueue()
}

func TestDeadLettersOfTheReleaseAreCollected(t *testing.T) {
	f := shared(t)
	plain := f.plainQueueLikeTheRelease()
	death := amqp091.Table{"x-death": []any{amqp091.Table{"queue": f.queue(), "exchange": f.sub.Topic, "reason": "expired"}}}
	f.plainPublish(plain, "", amqp091.Publishing{MessageId: "old", Headers: death})

	b := f.open(amqp.Config{})
	f.declare(b, f.sub)
	f.awaitDeadLetters(f.deadLetters(b), "expired", "old")
	f.awaitConsumer(f.protectedQueue())
	require.NoError(t, b.Close())

	f.plainPublish(plain, "", amqp091.Publishing{MessageId: "new"})
	f.awaitReady(f.protectedQueue(), 1)
	f.awaitReady(plain, 0)
	f.plainQueueLikeTheRelease() // its arguments still match
}

func TestAQueueMarkedExistingLaterKeepsItsDeadLetters(t *testing.T) {
	f := shared(t)
	first := f.open(amqp.Config{})
	f.declare(first, f.sub)
	require.NoError(t, f.send(first, "a"))
	require.NoError(t, f.plainReceive(f.queue()).Reject(false))

	b := f.withQueue(amqp.Queue{Existing: true})
	f.declare(b, f.sub)
	f.awaitDeadLetters(f.deadLetters(b), "rejected", "a")
}

func TestAnExchangeOfAnotherTypePoisonsNothing(t *testing.T) {
	f := shared(t)
	f.plainExchange(f.sub.Topic, "direct", false)
	err := f.send(f.open(amqp.Config{}), "a")
	require.ErrorIs(t, err, backends.ErrFull)
	assert.ErrorContains(t, err, "mark the topic as existing")
}
