//go:build integration

package main

import (
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

// It is here because only this module has watermill-redisstream.
func TestRedisExchangesMessagesWithStockWatermill(t *testing.T) {
	topic := testenv.Name(t, "paid")
	ours, err := onRedis.transport.New(backends.Settings{URLs: []string{testenv.RedisURL(t)}, Service: "shop", Topics: map[string]backends.Resource{topic: {Name: topic}}})
	require.NoError(t, err)
	defer ours.Close()
	publisher, subscriber := stockRedis(nil)
	defer publisher.Close()
	defer subscriber.Close()
	toUs, err := ours.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	toThem, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)

	for _, from := range []message.Publisher{ours, publisher} {
		for _, metadata := range []message.Metadata{{}, {"": "", "键": "值", "a": strings.Repeat("a", 40), "b": strings.Repeat("b", 300), "c": strings.Repeat("c", 70_000)}} {
			sent := message.NewMessage(testenv.Name(t, "id"), []byte{0, 255})
			sent.Metadata = metadata
			require.NoError(t, from.Publish(topic, sent))
			for _, arrivals := range []<-chan *message.Message{toUs, toThem} {
				got := testenv.Receive(t, arrivals)
				assert.True(t, sent.Equals(got), "from %T", from)
				got.Ack()
			}
		}
	}
}
