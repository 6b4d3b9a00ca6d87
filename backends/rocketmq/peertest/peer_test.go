//go:build brokers

package peertest

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestTheOfficialClientIsAPeer(t *testing.T) {
	rlog.SetLogLevel("fatal")
	url, topic := testenv.RocketMQURL(t), testenv.Name(t, "PAID")
	nameServer := primitive.NewPassthroughResolver([]string{strings.TrimPrefix(url, "rocketmq://")})
	backend, err := rocketmq.Transport.New(backends.Settings{
		URLs: []string{url}, Service: testenv.Name(t, "shop"), Partitions: 1, Topics: map[string]backends.Resource{"paid": {Name: topic}}, Logger: testenv.Logger(t),
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, backend.Close()) }()
	arrivals, err := backend.Subscribe(t.Context(), "paid")
	require.NoError(t, err)

	t.Run("ItSends", func(t *testing.T) {
		sender, err := producer.NewDefaultProducer(producer.WithNsResolver(nameServer), producer.WithInstanceName(testenv.Name(t, "producer")), producer.WithRetry(0))
		require.NoError(t, err)
		require.NoError(t, sender.Start())
		defer func() { assert.NoError(t, sender.Shutdown()) }()
		testenv.Eventually(t, "the name server knows the topic", func() bool {
			_, err := sender.SendSync(t.Context(), primitive.NewMessage(topic, []byte("probe")))
			return err == nil
		})
		large := bytes.Repeat([]byte("compressed "), 1000)
		for _, bodies := range [][][]byte{{[]byte("alone")}, {large}, {[]byte("one"), []byte("batch")}} {
			var batch []*primitive.Message
			for _, body := range bodies {
				msg := primitive.NewMessage(topic, body).WithTag("eu").WithShardingKey("account-7")
				msg.WithProperty("own", "值")
				batch = append(batch, msg)
			}
			_, err := sender.SendSync(t.Context(), batch...)
			require.NoError(t, err)
			for _, body := range bodies {
				got := testenv.Receive(t, arrivals)
				for got.Ack(); string(got.Payload) == "probe"; got.Ack() {
					got = testenv.Receive(t, arrivals)
				}
				assert.Equal(t, string(body), string(got.Payload))
				assert.Subset(t, got.Metadata, message.Metadata{envelope.Tag: "eu", envelope.Key: "account-7", "own": "值"})
			}
		}
	})

	t.Run("ItReceives", func(t *testing.T) {
		var sent message.Messages
		for _, id := range []string{"alone", "one", "batch"} {
			msg := message.NewMessage(id, []byte("body of "+id))
			msg.Metadata = message.Metadata{envelope.Tag: "us", envelope.Key: "account-8", "own": "值"}
			sent = append(sent, msg)
		}
		require.NoError(t, backend.Publish("paid", sent[0]))
		require.NoError(t, backend.Publish("paid", sent[1:]...))

		received := make(chan *primitive.MessageExt, 100)
		reader, err := consumer.NewPushConsumer(consumer.WithNsResolver(nameServer), consumer.WithInstance(testenv.Name(t, "consumer")),
			consumer.WithGroupName(testenv.Name(t, "PEER")), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
		require.NoError(t, err)
		require.NoError(t, reader.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: "us"},
			func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
				for _, msg := range batch {
					received <- msg
				}
				return consumer.ConsumeSuccess, nil
			}))
		require.NoError(t, reader.Start())
		defer func() { assert.NoError(t, reader.Shutdown()) }()
		var ids []string
		for range sent {
			got := testenv.Receive(t, received)
			ids = append(ids, got.MsgId)
			assert.Equal(t, []string{"body of " + got.MsgId, "account-8", "account-8", "值"}, []string{string(got.Body), got.GetKeys(), got.GetShardingKey(), got.GetProperty("own")})
		}
		assert.ElementsMatch(t, sent.IDs(), ids)
	})
}
