//go:build integration

package amqp_test

import (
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
	"github.com/millrace-go/millrace/outbox"
)

func (f *fixture) onPattern(pattern string) *amqp.Backend {
	return f.open(amqp.Config{Topics: map[string]amqp.Topic{f.sub.Topic: {ExchangeType: "topic", RoutingKey: pattern}}})
}

func TestEachMessageCanHaveItsRoutingKey(t *testing.T) {
	f := shared(t)
	b := f.onPattern("order.*")
	messages := f.consume(b, f.sub)
	send := func(key string) error { return b.Publish(f.sub.Topic, outbox.NewMessage(nil, outbox.RoutingKey(key))) }

	for key, reason := range map[string]string{"": `"order.*" is a pattern`, "order.#": `"order.#" is a pattern`, strings.Repeat("k", 256): "256 bytes"} {
		err := send(key)
		require.ErrorIs(t, err, backends.ErrRefused)
		require.ErrorContains(t, err, reason)
	}
	require.ErrorIs(t, send("user.created"), backends.ErrUnroutable)
	require.NoError(t, send("order.paid"))
	got := testenv.Receive(t, messages)
	assert.Equal(t, "order.paid", got.Metadata[envelope.AMQPRoutingKey])

	// Metadata that is passed on neither chooses the route nor hides the true one.
	require.ErrorIs(t, b.Publish(f.sub.Topic, got), backends.ErrRefused)
	outbox.RoutingKey("order.shipped")(got)
	require.NoError(t, b.Publish(f.sub.Topic, got))
	assert.Subset(t, testenv.Receive(t, messages).Metadata, message.Metadata{
		envelope.AMQPRoutingKey: "order.shipped", "millrace_earlier_amqp_routing_key": "order.paid",
	})
}

// Promise: Nothing vanishes.
func TestEveryPropertyArrivesAlsoAsADeadLetter(t *testing.T) {
	f := shared(t)
	b := f.onPattern("order.*")
	f.declare(b, f.sub)
	sent := amqp091.Publishing{
		MessageId: "theirs", ContentType: "text/plain", ContentEncoding: "gzip", CorrelationId: "call", ReplyTo: "answers",
		Expiration: "3600000", Type: "OrderPaid", UserId: "guest", AppId: "till", Priority: 3, DeliveryMode: amqp091.Transient,
		Timestamp: time.Unix(1_700_000_000, 0),
		Headers:   amqp091.Table{"_watermill_message_uuid": "id", "content_type": "text/csv", "correlation_id": "checkout"},
	}
	want := message.Metadata{"content_type": "text/csv", "correlation_id": "checkout"}
	for name, value := range map[string]string{
		"exchange": f.sub.Topic, "routing_key": "order.paid", "message_id": "theirs", "content_type": "text/plain", "content_encoding": "gzip",
		"correlation_id": "call", "reply_to": "answers", "type": "OrderPaid", "user_id": "guest", "app_id": "till", "priority": "3",
		"delivery_mode": "1", "timestamp": "2023-11-14T22:13:20Z",
	} {
		want["millrace_amqp_"+name] = value
	}

	f.plainPublish(f.sub.Topic, "order.paid", sent)
	require.NoError(t, f.plainReceive(f.queue()).Reject(false))
	require.NoError(t, f.conn.Close())
	letter := f.nextDeadLetter(f.onPattern("order.*"))
	assert.Equal(t, f.sub.Topic, letter.Topic)
	assert.Subset(t, letter.Message.Metadata, want)
	assert.Contains(t, letter.Message.Metadata["x-death"], `"original-expiration":"3600000"`)

	f.plainPublish(f.sub.Topic, "order.paid", sent)
	want["millrace_amqp_expiration"] = "3600000"
	assert.Subset(t, testenv.Receive(t, f.consume(b, f.sub)).Metadata, want)
}

func TestPatternsMatchAsOnTheBroker(t *testing.T) {
	f := shared(t)
	exchange, queue := f.plainExchange(f.sub.Topic, "topic", false), f.plainQueue(f.queue(), nil)
	b, ch := f.open(amqp.Config{Topics: map[string]amqp.Topic{f.sub.Topic: {ExchangeType: "topic"}}}), f.plain()
	keys := []string{"", "a", "b", "a.b", "a.b.c", "a..c", "a.", ".", "a.c", "a.b.b.c", "a*"}
	for _, pattern := range []string{"", "#", "*", "a", "a.*", "a.#", "#.c", "a.#.c", "*.*", "#.#", "#.b.#", "a.*.c", "*.#.*", "a*"} {
		require.NoError(t, ch.QueueBind(queue, pattern, exchange, false, nil))
		batch := f.batch(keys...)
		for i, key := range keys {
			outbox.RoutingKey(key)(batch[i].Message)
		}
		for i, err := range b.Send(t.Context(), batch) {
			assert.Equal(t, err == nil, envelope.MatchesPattern(pattern, keys[i]), "pattern %q, key %q: %v", pattern, keys[i], err)
		}
		require.NoError(t, ch.QueueUnbind(queue, pattern, exchange, nil))
	}
}
