//go:build integration

package amqp_test

import (
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

func (f *fixture) hold(messages <-chan *message.Message, n int) message.Messages {
	f.Helper()
	held := make(message.Messages, n)
	for i := range held {
		held[i] = testenv.Receive(f, messages)
	}
	return held
}

// Promise: Order per key, on request.
func TestAStandbyTakesOverInOrder(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		f.sub.Ordered, f.sub.Prefetch = true, 20
		url, link := testenv.LinkAMQP(f)
		b, ids := f.open(amqp.Config{}), numbers(50)
		active := f.consume(f.open(amqp.Config{URLs: []string{url}}), f.sub)
		f.awaitConsumer(f.queue() + "/ordered")
		standby := f.consume(b, f.sub)
		require.NoError(f, f.send(b, ids...))

		held := f.hold(active, 20)
		for _, msg := range held[:5] {
			msg.Ack()
		}
		held = append(held, f.hold(active, 5)...) // so the broker has those acks
		require.Equal(f, ids[:25], held.IDs())
		require.Empty(f, standby)

		link.Cut()
		for _, id := range ids[5:] {
			msg := testenv.Receive(f, standby)
			require.Equal(f, id, msg.UUID)
			msg.Ack()
		}
	})
}

func TestANackRewindsAnOrderedSubscription(t *testing.T) {
	f := shared(t)
	f.sub.Ordered, f.sub.Prefetch = true, 5
	b, ids := f.open(amqp.Config{}), numbers(10)
	messages := f.consume(b, f.sub)
	require.NoError(t, f.send(b, ids...))
	f.hold(messages, 5)[2].Nack()
	assert.Equal(t, ids[:5], f.hold(messages, 5).IDs())
}

func TestRemoveWaitsForConsumersToStop(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		b, operator, ids := f.open(amqp.Config{}), f.open(amqp.Config{}), numbers(150)
		messages := f.consume(b, f.sub)
		require.NoError(f, f.send(b, ids[0]))
		testenv.Receive(f, messages)
		var kept message.Messages
		keep := func(batch []*message.Message) error {
			kept = append(kept, batch...)
			return nil
		}
		err := operator.Remove(f.Context(), f.sub, keep)
		require.ErrorIs(f, err, backends.ErrRefused)
		require.ErrorContains(f, err, "stop them first")
		require.NoError(f, f.send(operator, ids[1:]...), "it is still bound")

		require.NoError(f, b.Close())
		require.NoError(f, operator.Remove(f.Context(), f.sub, keep))
		assert.Equal(f, slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(kept.IDs())))
		assert.False(f, f.hasQueue(f.queue()))
		backlog, err := operator.Backlog(f.Context(), f.sub)
		require.NoError(f, err)
		assert.Zero(f, backlog)
	})
}
