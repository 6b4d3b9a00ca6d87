//go:build integration

package stocktest_test

import (
	"testing"

	stock "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func setUp(t *testing.T) (backend backends.Backend, url string, sent *message.Message) {
	t.Parallel()
	url = testenv.BrokerURL(t, "nats")
	backend, err := nats.Transport.New(backends.Settings{URLs: []string{url}, Service: "shop", Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	sent = message.NewMessage("ORDER:1", []byte("\x00paid"))
	sent.Metadata = message.Metadata{"tenant": "值", "empty": "", envelope.Key: "account-7"}
	return backend, url, sent
}

func TestStockPublisherReachesMillrace(t *testing.T) {
	backend, url, sent := setUp(t)
	topic := testenv.Name(t, "order.paid")
	messages, err := backend.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	publisher, err := stock.NewPublisher(stock.PublisherConfig{URL: url, JetStream: stock.JetStreamConfig{TrackMsgId: true}}, nil)
	require.NoError(t, err)
	defer publisher.Close()

	require.NoError(t, publisher.Publish(topic, sent))
	got := testenv.Receive(t, messages)
	assert.True(t, sent.Equals(got), "got %+v", got)
}

func TestMillraceReachesStockSubscriber(t *testing.T) {
	backend, url, sent := setUp(t)
	topic := testenv.Name(t, "paid") // the stock subscriber makes a stream of this name, so it can have no dot
	require.ErrorIs(t, backend.Publish(topic, sent), backends.ErrUnroutable)
	subscriber, err := stock.NewSubscriber(stock.SubscriberConfig{URL: url, JetStream: stock.JetStreamConfig{AutoProvision: true, DurablePrefix: "stock"}}, nil)
	require.NoError(t, err)
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)

	require.NoError(t, backend.Publish(topic, sent))
	got := testenv.Receive(t, messages)
	delete(got.Metadata, "millrace_origin")
	assert.True(t, sent.Equals(got), "got %+v", got)
	got.Ack()
}
