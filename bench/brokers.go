package main

import (
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/apache/rocketmq-client-go/v2/admin"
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
	// client prepares the broker's own client. Its flood sends n messages, as fast as the broker confirms.
	client func(l *lab, address string) (flood func(n int))
}

var (
	onKafka    = linked{"Kafka", kafka.Transport, kafkaClient}
	onRocketMQ = linked{"RocketMQ", rocketmq.Transport, rocketMQClient}
)

// The forwarder's defaults, which the other senders follow.
const senders, batchSize = 3, 1000

func (b linked) url() string { return os.Getenv(strings.ToUpper(b.transport.Kind) + "_URL") }

func (b linked) group() group {
	n := scaled(100_000)
	return group{b.transport.Kind, postgres, []trial{b.drain(n), b.backendAlone(n), b.clientAlone(n)}, func(_ string, r []result) []row {
		return []row{
			atLeast(0.25, "Drain an outbox into "+b.name, r[0], r[2], "its client alone"),
			atLeast(0, "The backend's `Send` alone, with no outbox", r[1], r[2], "its client alone"),
		}
	}}
}

// endToEnd compares the broker with its stock Pub/Sub, under a hand-written outbox and inbox.
func (b linked) endToEnd(theirs pubSub, work, stockWork load) group {
	ours := func(l *lab) result {
		cfg := l.config(b.transport.Kind, work.handlers)
		cfg.Transport.URL = b.url()
		s := l.serviceOf(must(router.New(ctx, cfg, l.db, warningsOnly, router.WithTransports(b.transport))))
		s.handle(insertWork)
		s.start()
		return s.flow(work)
	}
	trials := append([]trial{ours}, eachStock(func(s stock) trial { return s.flow(theirs, stockWork, shortPoll) })...)
	return group{b.transport.Kind, postgres, trials, func(_ string, r []result) []row {
		return []row{besideFastestStock(2, "End to end on "+b.name+": 16 writers, 16 handlers", r[0], r[1:])}
	}}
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
		start := startWatch()
		s.start()
		return await(start, n, 50*time.Millisecond, queued)
	}
}

func (b linked) backendAlone(n int) trial {
	return func(l *lab) result {
		backend, queued := b.subscribe(l)
		start := startWatch()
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
		flood := b.client(l, address)
		start := startWatch()
		flood(n)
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

// kafkaClient does not compress, because the payload is mostly one repeated byte.
func kafkaClient(l *lab, address string) func(n int) {
	client := must(kgo.NewClient(kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.NoCompression())))
	l.later(client.Close)
	return func(n int) {
		for range n {
			id := kgo.RecordHeader{Key: "_watermill_message_uuid", Value: []byte(watermill.NewUUID())}
			client.Produce(ctx, &kgo.Record{Topic: l.name, Value: payload, Headers: []kgo.RecordHeader{id}}, func(_ *kgo.Record, err error) { check(err) })
		}
		check(client.Flush(ctx))
	}
}

func rocketMQClient(l *lab, address string) func(n int) {
	rlog.SetLogLevel("error")
	awaitRoute(address, l.name)
	client := must(producer.NewDefaultProducer(producer.WithNameServer([]string{address}), producer.WithInstanceName(l.name), producer.WithGroupName(l.name)))
	check(client.Start())
	l.later(func() { check(client.Shutdown()) })
	// Only the first sender stores the topic's route, and one that starts beside it can find none.
	must(client.SendSync(ctx, primitive.NewMessage(l.name, payload)))
	return func(n int) {
		inBatches(n, func(size int) {
			batch := make([]*primitive.Message, size)
			for i := range batch {
				batch[i] = primitive.NewMessage(l.name, payload).WithKeys([]string{watermill.NewUUID()})
			}
			must(client.SendSync(ctx, batch...)) // a message that was not stored shows in the count
		})
	}
}

// awaitRoute waits until the name server knows a new topic. A broker confirms a topic first, and tells the name server afterwards.
// A client that sends in between fails with "route info not found".
func awaitRoute(address, topic string) {
	names := must(admin.NewAdmin(admin.WithResolver(primitive.NewPassthroughResolver([]string{address}))))
	defer names.Close()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		_, err := names.FetchPublishMessageQueues(ctx, topic)
		if err == nil {
			return
		}
		if time.Since(began) > time.Minute { // a broker registers all its topics every 30 s
			log.Panicf("the name server has no route for %s: %v", topic, err)
		}
	}
}
