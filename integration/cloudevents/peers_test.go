//go:build integration

package cloudevents

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/IBM/sarama"
	cekafka "github.com/cloudevents/sdk-go/protocol/kafka_sarama/v2"
	cenats "github.com/cloudevents/sdk-go/protocol/nats_jetstream/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	sdk "github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/nats-io/nats.go"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
)

// A peer is a program that has the SDK and no Millrace, on the shop's topic.
type peer struct {
	send    func(context.Context, *sdk.Event)
	receive func() binding.Message
}

var peers = map[string]func(*testshop.Shop) peer{"kafka": onKafka, "nats": onNATS, "amqp": onRabbitMQ}

func onKafka(s *testshop.Shop) peer {
	brokers, config := []string{strings.TrimPrefix(s.Config.Transport.URL, "kafka://")}, sarama.NewConfig()
	sender, err := cekafka.NewSender(brokers, config, s.Topic.Name())
	require.NoError(s, err)
	s.Cleanup(func() { _ = sender.Close(context.Background()) })
	consumer, err := sarama.NewConsumer(brokers, config)
	require.NoError(s, err)
	s.Cleanup(func() { _ = consumer.Close() })
	partitions, err := consumer.Partitions(s.Topic.Name())
	require.NoError(s, err)
	records := make(chan *sarama.ConsumerMessage, 20)
	for _, partition := range partitions {
		part, err := consumer.ConsumePartition(s.Topic.Name(), partition, sarama.OffsetOldest)
		require.NoError(s, err)
		s.Cleanup(func() { _ = part.Close() })
		go func() {
			for record := range part.Messages() {
				records <- record
			}
		}()
	}
	return peer{
		func(ctx context.Context, e *sdk.Event) { require.NoError(s, sender.Send(ctx, binding.ToMessage(e))) },
		func() binding.Message { return cekafka.NewMessageFromConsumerMessage(testenv.Receive(s, records)) },
	}
}

func onNATS(s *testshop.Shop) peer {
	conn, err := nats.Connect(s.Config.Transport.URL)
	require.NoError(s, err)
	s.Cleanup(conn.Close)
	stream, err := conn.JetStream()
	require.NoError(s, err)
	sender, messages := cenats.Sender{Jsm: stream, Conn: conn, Subject: s.Topic.Name()}, make(chan *nats.Msg, 20)
	_, err = stream.ChanSubscribe(s.Topic.Name(), messages)
	require.NoError(s, err)
	return peer{
		func(ctx context.Context, e *sdk.Event) { require.NoError(s, sender.Send(ctx, binding.ToMessage(e))) },
		func() binding.Message { return cenats.NewMessage(testenv.Receive(s, messages)) },
	}
}

// The SDK has no binding for AMQP 0-9-1. So its binding for HTTP writes and reads the event, and only the headers' prefix is changed here.
func onRabbitMQ(s *testshop.Shop) peer {
	conn, err := amqp091.Dial(s.Config.Transport.URL)
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	require.NoError(s, err)
	queue, err := ch.QueueDeclare("", false, true, true, false, nil)
	require.NoError(s, err)
	require.NoError(s, ch.QueueBind(queue.Name, "", s.Topic.Name(), false, nil))
	deliveries, err := ch.Consume(queue.Name, "", true, true, false, false, nil)
	require.NoError(s, err)
	send := func(ctx context.Context, e *sdk.Event) {
		request := &http.Request{Header: http.Header{}}
		require.NoError(s, cehttp.WriteRequest(ctx, binding.ToMessage(e), request))
		p := amqp091.Publishing{ContentType: request.Header.Get("Content-Type"), Headers: amqp091.Table{}}
		for key := range request.Header {
			if name, found := strings.CutPrefix(strings.ToLower(key), "ce-"); found {
				p.Headers["cloudEvents:"+name] = request.Header.Get(key)
			}
		}
		p.Body, err = io.ReadAll(request.Body)
		require.NoError(s, err)
		require.NoError(s, ch.Publish(s.Topic.Name(), "", false, false, p))
	}
	return peer{send, func() binding.Message {
		d := testenv.Receive(s, deliveries)
		header := http.Header{"Content-Type": {d.ContentType}}
		for key, value := range d.Headers {
			if name, found := strings.CutPrefix(key, "cloudEvents_"); found {
				header.Set("ce-"+name, value.(string))
			}
		}
		return cehttp.NewMessage(header, io.NopCloser(bytes.NewReader(d.Body)))
	}}
}
