package main

import (
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// A linked broker is one that the router gets through WithTransports.
type linked struct {
	name      string
	transport backends.Transport
	// flood sends n messages with the broker's own client, as fast as the broker confirms.
	flood func(address, topic string, n int)
}

var (
	onKafka    = linked{"Kafka", kafka.Transport, floodKafka}
	onRocketMQ = linked{"RocketMQ", rocketmq.Transport, floodRocketMQ}
)

// The forwarder's defaults, which the other senders follow.
const senders, batchSize = 3, 1000

func (b linked) url() string { return os.Getenv(strings.ToUpper(b.transport.Kind) + "_URL") }

func (b linked) rows(driver string) []row {
	n := scaled(100_000)
	r := inTurn(driver, b.drain(n), b.backendAlone(n), b.clientAlone(n))
	return []row{
		atLeast(0.5, "Drain an outbox into "+b.name, r[0], r[2], "its client alone"),
		atLeast(0, "The backend's `Send` alone, with no outbox", r[1], r[2], "its client alone"),
	}
}

// subscribe makes the lab's topic and a subscription. It returns the backend, and a function that counts what the broker holds.
func (b linked) subscribe(l *lab) (_ backends.Backend, queued func() int) {
	backend := must(b.transport.New(backends.Settings{URLs: []string{b.url()}, Service: l.name, Topics: map[string]backends.Resource{l.name: {Name: l.name}}}))
	l.later(func() { check(backend.Close()) })
	sub := backends.Subscription{Service: l.name, Handler: "work", Topic: l.name}
	check(backend.Declare(ctx, sub))
	return backend, func() int { return int(must(backend.(backends.Manager).Backlog(ctx, sub))) }
}

func (b linked) drain(n int) trial {
	return func(l *lab) result {
		_, queued := b.subscribe(l)
		cfg := l.config(b.transport.Kind, 0)
		cfg.Transport.URL, cfg.Topics = b.url(), map[string]router.TopicConfig{l.name: {Name: l.name}}
		s := l.serviceOf(must(router.New(ctx, cfg, l.db, warningsOnly, router.WithTransports(b.transport))))
		s.fill(n, payload)
		start := time.Now()
		s.start()
		return await(start, n, 50*time.Millisecond, queued)
	}
}

func (b linked) backendAlone(n int) trial {
	return func(l *lab) result {
		backend, queued := b.subscribe(l)
		start := time.Now()
		inBatches(n, func(size int) {
			batch := make([]*message.Message, size)
			for i := range batch {
				batch[i] = outbox.NewMessage(payload)
			}
			check(backend.Publish(l.name, batch...))
		})
		return await(start, n, time.Millisecond, queued)
	}
}

func (b linked) clientAlone(n int) trial {
	return func(l *lab) result {
		_, queued := b.subscribe(l)
		_, address, _ := strings.Cut(b.url(), "://")
		start := time.Now()
		b.flood(address, l.name, n)
		return await(start, n, time.Millisecond, queued)
	}
}

func inBatches(n int, send func(size int)) {
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for left := (n + sender) / senders; left > 0; left -= batchSize {
				send(min(left, batchSize))
			}
		})
	}
	sending.Wait()
}

// floodKafka does not compress, because the payload is mostly one repeated byte.
func floodKafka(address, topic string, n int) {
	client := must(kgo.NewClient(kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.NoCompression())))
	defer client.Close()
	for range n {
		id := kgo.RecordHeader{Key: "_watermill_message_uuid", Value: []byte(watermill.NewUUID())}
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: payload, Headers: []kgo.RecordHeader{id}}, func(_ *kgo.Record, err error) { check(err) })
	}
	check(client.Flush(ctx))
}

func floodRocketMQ(address, topic string, n int) {
	rlog.SetLogLevel("error")
	client := must(producer.NewDefaultProducer(producer.WithNameServer([]string{address}), producer.WithInstanceName(topic), producer.WithGroupName(topic)))
	check(client.Start())
	defer func() { check(client.Shutdown()) }()
	inBatches(n, func(size int) {
		batch := make([]*primitive.Message, size)
		for i := range batch {
			batch[i] = primitive.NewMessage(topic, payload).WithKeys([]string{watermill.NewUUID()})
		}
		must(client.SendSync(ctx, batch...)) // a message that was not stored shows in the count
	})
}
