//go:build integration

package amqp_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func order() *message.Message {
	msg := message.NewMessage("ORDER:1", []byte(`{"total": 1.10}`))
	msg.Metadata = message.Metadata{"__TypeId__": "com.example.Order", envelope.ContentType: "application/json"}
	return msg
}

func (f *fixture) requireOrder(got *message.Message) {
	f.Helper()
	want := order()
	require.Equal(f, want.UUID, got.UUID)
	require.Equal(f, want.Payload, got.Payload)
	require.Subset(f, got.Metadata, want.Metadata)
}

func TestStockWatermillPublishesToUs(t *testing.T) {
	f := shared(t)
	messages := f.consume(f.open(amqp.Config{}), f.sub)
	publisher, err := stock.NewPublisher(stock.NewDurablePubSubConfig(f.url, nil), watermill.NopLogger{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, publisher.Close()) }()

	require.NoError(t, publisher.Publish(f.sub.Topic, order()))
	f.requireOrder(testenv.Receive(t, messages))
}

func TestStockWatermillConsumesFromUs(t *testing.T) {
	f := shared(t)
	queue := f.plainQueue(testenv.Name(t, "stock"), nil)
	subscriber, err := stock.NewSubscriber(stock.NewDurablePubSubConfig(f.url, stock.GenerateQueueNameConstant(queue)), watermill.NopLogger{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, subscriber.Close()) }()
	messages, err := subscriber.Subscribe(t.Context(), f.sub.Topic)
	require.NoError(t, err)

	require.NoError(t, f.open(amqp.Config{}).Publish(f.sub.Topic, order()))
	got := testenv.Receive(t, messages)
	got.Ack()
	delete(got.Metadata, "millrace_origin")
	assert.True(t, order().Equals(got), "got %+v", got)
}

func TestASpringShapedClientPublishesToUs(t *testing.T) {
	f := shared(t)
	b := f.open(amqp.Config{})
	messages := f.consume(b, f.sub)
	f.plainPublish(f.sub.Topic, "", amqp091.Publishing{
		MessageId: "ORDER:1", ContentType: "application/json", ContentEncoding: "UTF-8", CorrelationId: "checkout",
		DeliveryMode: amqp091.Persistent, Timestamp: time.Unix(1_700_000_000, 0), Body: order().Payload,
		Headers: amqp091.Table{
			"__TypeId__": "com.example.Order", "retries": int32(3), "amount": int64(1) << 60,
			"route": []any{"a", int32(2), nil}, "user": amqp091.Table{"admin": true},
		},
	})
	want := message.Metadata{
		"retries": "3", "amount": "1152921504606846976", "route": `["a",2,null]`, "user": `{"admin":true}`,
		envelope.Correlation: "checkout", envelope.PublishedAt: "2023-11-14T22:13:20Z",
	}
	first := testenv.Receive(t, messages)
	assert.True(t, backends.IsFirstDelivery(first.Context()))

	// A consumer that goes away makes the quorum queue add an integer header of its own.
	require.NoError(t, b.Close())
	again := testenv.Receive(t, f.consume(f.open(amqp.Config{}), f.sub))
	assert.False(t, backends.IsFirstDelivery(again.Context()))
	assert.Equal(t, "1", again.Metadata["x-delivery-count"])
	for _, got := range []*message.Message{first, again} {
		f.requireOrder(got)
		assert.Subset(t, got.Metadata, want)
	}
}

func TestASpringShapedClientConsumesFromUs(t *testing.T) {
	f := shared(t)
	exchange, queue := f.foreignTopology("direct", "order.paid")
	b := f.open(amqp.Config{Topics: map[string]amqp.Topic{f.sub.Topic: {Exchange: exchange, RoutingKey: "order.paid", Existing: true}}})
	require.NoError(t, b.Publish(f.sub.Topic, order()))

	d := f.plainReceive(queue)
	assert.Equal(t, "ORDER:1", d.MessageId)
	assert.Equal(t, "application/json", d.ContentType)
	assert.Equal(t, "com.example.Order", d.Headers["__TypeId__"])
	assert.Equal(t, "order.paid", d.RoutingKey)
	assert.Equal(t, []byte(order().Payload), d.Body)
}
