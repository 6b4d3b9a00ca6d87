package main

import (
	"database/sql"
	"os"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
)

// Stock Watermill is set up as a careful user would: confirms on, a channel pool, a deep prefetch,
// a short poll, and the handler registered many times, since each registration handles one message at a time.

const (
	stockTopic = "outbox"
	shortPoll  = 10 * time.Millisecond
)

var silent = watermill.NopLogger{}

func (l *lab) stockAMQP() wamqp.Config {
	cfg := wamqp.NewDurablePubSubConfig(os.Getenv("AMQP_URL"), wamqp.GenerateQueueNameTopicName)
	cfg.Queue.Arguments, cfg.Consume.Qos.PrefetchCount = quorum, 64
	cfg.Publish.ConfirmDelivery, cfg.Publish.ChannelPoolSize = true, 4
	return cfg
}

func (s stock) outbox(l *lab, tx *sql.Tx) message.Publisher {
	return forwarder.NewPublisher(s.writer(l, tx), forwarder.PublisherConfig{ForwarderTopic: stockTopic})
}

// A pubSub makes the lab's topic on a broker, and returns stock Watermill's publisher and subscriber for it.
type pubSub func(*lab) (message.Publisher, message.Subscriber)

func stockRabbitMQ(l *lab) (message.Publisher, message.Subscriber) {
	l.declare()
	return must(wamqp.NewPublisher(l.stockAMQP(), silent)), must(wamqp.NewSubscriber(l.stockAMQP(), silent))
}

func (l *lab) stockForward(from message.Subscriber, to message.Publisher) {
	f := must(forwarder.NewForwarder(from, to, silent, forwarder.Config{ForwarderTopic: stockTopic}))
	go func() { check(f.Run(ctx)) }()
	<-f.Running()
	l.later(func() { check(f.Close()); check(to.Close()) })
}

func (l *lab) stockFill(writer func(*lab, *sql.Tx) message.Publisher, topic string, n int) {
	for ; n > 0; n -= 500 {
		batch := make([]*message.Message, min(n, 500))
		for i := range batch {
			batch[i] = message.NewMessage(watermill.NewULID(), payload)
		}
		l.transact(func(tx *sql.Tx) error { return writer(l, tx).Publish(topic, batch...) })
	}
}

// stockHandle runs handlers with a hand-written inbox.
func (m *meter) stockHandle(sub message.Subscriber, topic string, handlers int, do work) {
	insert := "INSERT IGNORE INTO inbox VALUES (?)"
	if m.driver == "postgres" {
		insert = "INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING"
	}
	must(m.db.Exec("CREATE TABLE inbox (id VARCHAR(64) PRIMARY KEY)"))
	r := must(message.NewRouter(message.RouterConfig{}, silent))
	for i := range handlers {
		r.AddConsumerHandler(strconv.Itoa(i), topic, sub, func(msg *message.Message) error {
			m.transact(func(tx *sql.Tx) error {
				inserted, err := tx.Exec(insert, msg.UUID)
				if err != nil || must(inserted.RowsAffected()) == 0 {
					return err
				}
				m.handling(msg.UUID)
				return do(m.lab, tx, msg.UUID)
			})
			return nil
		})
	}
	go func() { check(r.Run(ctx)) }()
	<-r.Running()
	m.later(func() { check(r.Close()) })
}

func (s stock) drain(n int) trial {
	return func(l *lab) result {
		l.declare()
		reader := s.reader(l, shortPoll)
		l.stockFill(s.outbox, l.name, n)
		start := startWatch()
		l.stockForward(reader, must(wamqp.NewPublisher(l.stockAMQP(), silent)))
		return l.awaitQueued(start, n)
	}
}

func (s stock) flow(over pubSub, work load, poll time.Duration) trial {
	return func(l *lab) result {
		publisher, subscriber := over(l)
		m := &meter{lab: l}
		m.stockHandle(subscriber, l.name, work.handlers, insertWork)
		l.stockForward(s.reader(l, poll), publisher)
		return m.drive(work, func(tx *sql.Tx, id string, _ int) error {
			return s.outbox(l, tx).Publish(l.name, message.NewMessage(id, payload))
		})
	}
}

func stockConsume(n int) trial {
	return func(l *lab) result {
		l.declare()
		l.flood(n)
		m, start := &meter{lab: l}, startWatch()
		m.stockHandle(must(wamqp.NewSubscriber(l.stockAMQP(), silent)), l.name, 32, insertWork)
		return m.awaitEffects(start, n)
	}
}

// backlog registers 8 handlers: a consumer group runs one at a time, so more only fight over its offset.
func (s stock) backlog(n int) trial {
	return func(l *lab) result {
		reader := s.reader(l, shortPoll)
		l.stockFill(s.writer, stockTopic, n)
		m, start := &meter{lab: l}, startWatch()
		m.stockHandle(reader, stockTopic, 8, slowWork)
		return m.awaitEffects(start, n)
	}
}
