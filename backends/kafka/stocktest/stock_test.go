//go:build brokers

package stocktest

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

const partitions = 3

func setUp(t *testing.T) (backend backends.Backend, brokers []string, topic string) {
	t.Parallel()
	url := testenv.KafkaURL(t)
	brokers, topic = []string{strings.TrimPrefix(url, "kafka://")}, testenv.Name(t, "order.paid")
	admin, err := sarama.NewClusterAdmin(brokers, stock.DefaultSaramaSubscriberConfig())
	require.NoError(t, err)
	require.NoError(t, admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1}, false))
	backend, err = kafka.Transport.New(backends.Settings{URLs: []string{url}, Service: testenv.Name(t, "shop"), Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, backend.Close())
		assert.NoError(t, admin.DeleteTopic(topic))
		assert.NoError(t, admin.Close())
	})
	return backend, brokers, topic
}

func TestStockPublisherReachesMillrace(t *testing.T) {
	backend, brokers, topic := setUp(t)
	messages, err := backend.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	publisher, err := stock.NewPublisher(stock.PublisherConfig{
		Brokers:   brokers,
		Marshaler: stock.NewWithPartitioningMarshaler(func(string, *message.Message) (string, error) { return "account-7", nil }),
	}, nil)
	require.NoError(t, err)
	defer publisher.Close()

	sent := message.NewMessage("ORDER:1", []byte("\x00paid"))
	sent.Metadata = message.Metadata{"tenant": "值", "empty": ""}
	require.NoError(t, publisher.Publish(topic, sent))

	got := testenv.Receive(t, messages)
	assert.Equal(t, sent.UUID, got.UUID)
	assert.Equal(t, sent.Payload, got.Payload)
	assert.Equal(t, message.Metadata{"tenant": "值", "empty": "", envelope.Key: "account-7"}, got.Metadata)
}

func TestMillraceReachesStockSubscriber(t *testing.T) {
	backend, brokers, topic := setUp(t)
	config := stock.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	subscriber, err := stock.NewSubscriber(stock.SubscriberConfig{
		Brokers: brokers, Unmarshaler: stock.DefaultMarshaler{}, ConsumerGroup: testenv.Name(t, "stock"), OverwriteSaramaConfig: config,
	}, nil)
	require.NoError(t, err)
	defer subscriber.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	messages, err := subscriber.Subscribe(ctx, topic)
	require.NoError(t, err)

	// The hashes are Java's, from the test of murmur2 in Apache Kafka's UtilsTest.
	hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
	for key, hash := range hashes {
		sent := message.NewMessage("ORDER:"+strconv.Itoa(int(hash)), []byte("\x00paid"))
		sent.Metadata = message.Metadata{"tenant": "值", envelope.Key: key}
		testenv.Eventually(t, "the stock group makes the topic routable", func() bool { return backend.Publish(topic, sent) == nil })

		got := testenv.Receive(t, messages)
		delete(got.Metadata, "millrace_origin")
		assert.True(t, sent.Equals(got), "got %+v", got)
		partition, _ := stock.MessagePartitionFromCtx(got.Context())
		assert.Equal(t, hash&0x7fffffff%partitions, partition, "the partition of key %q", key)
		got.Ack()
	}
}
