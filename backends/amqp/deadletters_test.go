//go:build integration

package amqp_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

func (f *fixture) nextDeadLetter(b *amqp.Backend) backends.DeadLetter {
	f.Helper()
	letters, err := b.DeadLetters(f.Context(), f.sub.Service)
	require.NoError(f, err)
	return testenv.Receive(f, letters)
}

// dropOrder publishes the order, lets provoke act, and expects the broker to give up on it.
func (f *fixture) dropOrder(queue amqp.Queue, reason string, provoke func(*amqp.Backend)) {
	f.Helper()
	b := f.withQueue(queue)
	f.declare(b, f.sub)
	require.NoError(f, b.Publish(f.sub.Topic, order()))
	provoke(b)

	letter := f.nextDeadLetter(b)
	f.requireOrder(letter.Message)
	assert.Equal(f, backends.DeadLetter{Handler: f.sub.Handler, Topic: f.sub.Topic, Reason: reason, Message: letter.Message}, letter)
}

func TestDeadLetterRejected(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		f.dropOrder(amqp.Queue{}, "rejected", func(*amqp.Backend) { require.NoError(f, f.plainReceive(f.queue()).Reject(false)) })
	})
}

func TestDeadLetterExpired(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		f.dropOrder(amqp.Queue{TTL: 10 * time.Millisecond}, "expired", func(*amqp.Backend) {})
	})
}

func TestDeadLetterOverflowed(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		f.dropOrder(amqp.Queue{MaxLength: 1, Overflow: "drop-head"}, "overflowed", func(b *amqp.Backend) { require.NoError(f, f.send(b, "next")) })
	})
}

func TestDeadLetterDeliveryLimit(t *testing.T) {
	f := shared(t)
	const limit = 2
	f.dropOrder(amqp.Queue{DeliveryLimit: limit}, "delivery_limit", func(*amqp.Backend) {
		for range limit + 1 { // consumers that die holding it
			f.plainReceive(f.queue())
			require.NoError(t, f.conn.Close())
		}
	})
}

func TestADeadLetterWaitsForAnyInstance(t *testing.T) {
	f := shared(t)
	cfg := amqp.Config{
		Topics: map[string]amqp.Topic{f.sub.Topic: {Exchange: testenv.Name(t, "exchange"), ExchangeType: "direct", RoutingKey: "paid"}},
		Queues: map[string]amqp.Queue{f.sub.Handler: {Name: testenv.Name(t, "queue"), TTL: time.Millisecond}},
	}
	first := f.open(cfg)
	f.declare(first, f.sub)
	require.NoError(t, f.send(first, "a"))
	f.nextDeadLetter(first)
	require.NoError(t, first.Close()) // before the ack

	letter := f.nextDeadLetter(f.open(cfg)) // which has declared nothing
	assert.Equal(t, []string{"a", f.sub.Handler, f.sub.Topic}, []string{letter.Message.UUID, letter.Handler, letter.Topic})
}
