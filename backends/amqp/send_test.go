//go:build integration

package amqp_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestWireFormat(t *testing.T) {
	f := shared(t)
	b := f.open(amqp.Config{})
	f.declare(b, f.sub)
	msg := message.NewMessage("ORDER:1", []byte(`{"total": 1.10}`))
	msg.Metadata = message.Metadata{
		envelope.PublishedAt: "2024-05-06T07:08:09.5Z", envelope.ContentType: "application/json", envelope.Correlation: "checkout",
	}
	require.NoError(t, b.Publish(f.sub.Topic, msg))

	d := f.plainReceive(f.queue())
	assert.Equal(t, amqp091.Persistent, d.DeliveryMode)
	assert.Equal(t, "ORDER:1", d.MessageId)
	assert.Equal(t, time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC), d.Timestamp.UTC())
	assert.Equal(t, "application/json", d.ContentType)
	assert.Equal(t, "checkout", d.CorrelationId)
	assert.Equal(t, `{"total": 1.10}`, string(d.Body))
	assert.Equal(t, "ORDER:1", d.Headers["_watermill_message_uuid"])
	for key, value := range msg.Metadata {
		assert.Equal(t, value, d.Headers[key])
	}
}

func TestAMessageWithoutATimeIsStampedNow(t *testing.T) {
	f := shared(t)
	b := f.open(amqp.Config{})
	f.declare(b, f.sub)
	before := time.Now().Truncate(time.Second)
	require.NoError(t, f.send(b, "a"))
	assert.WithinRange(t, f.plainReceive(f.queue()).Timestamp, before, time.Now())
}

func TestEveryReturnOfALongBatchIsMatched(t *testing.T) {
	f := shared(t)
	b := f.open(amqp.Config{})
	f.declare(b, f.sub)
	batch, nowhere := f.batch(numbers(1200)...), testenv.Name(t, "topic")
	for i := 1; i < len(batch); i += 2 {
		batch[i] = backends.Outgoing{Topic: nowhere, Message: batch[i-1].Message}
	}
	for i, err := range b.Send(t.Context(), batch) {
		if batch[i].Topic == nowhere {
			require.ErrorIs(t, err, backends.ErrUnroutable, i)
		} else {
			require.NoError(t, err, i)
		}
	}
}

func TestAFullQueueIsBackPressure(t *testing.T) {
	eachQueueType(t, func(f *fixture) {
		b := f.withQueue(amqp.Queue{MaxLength: 2})
		f.declare(b, f.sub)
		// A quorum queue overshoots its limit a little.
		testenv.Eventually(f, "the queue to fill", func() bool {
			err := f.send(b, "early")
			if err != nil {
				require.ErrorIs(f, err, backends.ErrFull)
			}
			return err != nil
		})

		messages := f.consume(b, f.sub)
		testenv.Eventually(f, "room in the queue", func() bool {
			for len(messages) > 0 {
				(<-messages).Ack()
			}
			return f.send(b, "late") == nil
		})
		f.await(messages, "late")
	})
}

func TestARefusedMessageSparesItsNeighbours(t *testing.T) {
	f := shared(t)
	// The broker closes a channel that publishes to an internal exchange.
	forbidden := f.plainExchange(testenv.Name(t, "internal"), "fanout", true)
	b := f.open(amqp.Config{Topics: map[string]amqp.Topic{forbidden: {Existing: true}}})
	f.requireOnlyRefused(b, backends.Outgoing{Topic: forbidden, Message: message.NewMessage("bad", nil)}, "ACCESS_REFUSED")
	f.requireOnlyRefused(b, backends.Outgoing{Topic: strings.Repeat("t", 300), Message: message.NewMessage("bad", nil)}, "topic name")
}

// requireOnlyRefused sends bad in the middle of 100 good messages.
func (f *fixture) requireOnlyRefused(b *amqp.Backend, bad backends.Outgoing, reason string) {
	f.Helper()
	const at = 50
	sub := f.handler(testenv.Name(f, "handler"))
	messages, ids := f.consume(b, sub), numbers(100)

	answers := b.Send(f.Context(), slices.Insert(f.batch(ids...), at, bad))
	require.ErrorIs(f, answers[at], backends.ErrRefused)
	require.ErrorContains(f, answers[at], reason)
	require.Equal(f, make([]error, len(ids)), slices.Delete(answers, at, at+1))
	f.await(messages, ids...)
}
