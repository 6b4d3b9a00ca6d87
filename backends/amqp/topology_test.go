//go:build integration

package amqp_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/315
func TestDeletedQueueAndExchangeComeBack(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		b := f.open(amqp.Config{})
		messages := f.consume(b, f.sub)
		require.NoError(f, f.send(b, "before"))
		f.await(messages, "before")

		require.NoError(f, f.plain().ExchangeDelete(f.sub.Topic, false, false))
		f.deleteQueue(f.plain(), f.queue())
		// The consumer's side does it alone.
		other := f.open(amqp.Config{})
		testenv.Eventually(f, "the queue to be bound again", func() bool { return f.send(other, "after") == nil })
		assert.Equal(f, "after", testenv.Receive(f, messages).UUID)
	})
}

func TestASendPutsBackItsOwnSubscriptions(t *testing.T) {
	f := shared(t)
	b := f.open(amqp.Config{})
	first, second := f.consume(b, f.sub), f.consume(b, f.handler("second"))
	require.NoError(t, b.Ping(t.Context()))
	require.NoError(t, f.plain().ExchangeDelete(f.sub.Topic, false, false))
	f.sendAfterOutage(b, "a")
	f.await(first, "a")
	f.await(second, "a")
}

// On RabbitMQ 4, a binding that races the deletion of its exchange is dead for good.
func TestAnExchangeDeletedWhileItIsBeingBound(t *testing.T) {
	f := shared(t)
	b, ch := f.open(amqp.Config{}), f.plain()
	messages := f.consume(b, f.sub)
	for round, id := range numbers(40) {
		declared := background(func() error { return b.Declare(t.Context(), f.sub) })
		for range round % 10 { // round trips, to meet each step of the declaration
			require.NoError(t, ch.Qos(1, 0, false))
		}
		require.NoError(t, ch.ExchangeDelete(f.sub.Topic, false, false))
		_ = testenv.Receive(t, declared) // either answer is right
		f.declare(b, f.sub)
		f.sendAfterOutage(b, id)
		f.await(messages, id)
	}
}

func TestDeletedExchangesComeBackUnprompted(t *testing.T) {
	t.Parallel()
	for name, exchange := range map[string]func(*fixture) string{
		"topic":        func(f *fixture) string { return f.sub.Topic },
		"dead letters": (*fixture).deadLetterQueue,
	} {
		t.Run(name, func(t *testing.T) {
			f := shared(t)
			f.declare(f.open(amqp.Config{}), f.sub)
			require.NoError(t, f.plain().ExchangeDelete(exchange(f), false, false))

			outsider := f.open(amqp.Config{Topics: map[string]amqp.Topic{f.sub.Topic: {Exchange: exchange(f), Existing: true}}})
			testenv.Eventually(t, "the exchange and its binding", func() bool {
				err := f.send(outsider, "a")
				return !errors.Is(err, backends.ErrUnroutable) && assert.NoError(t, err)
			})
		})
	}
}
