package main

import (
	"database/sql"
	"os"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
)

// Stock Watermill is set up as a careful user would: confirms on, a channel pool, a deep prefetch,
// a short poll, and the handler registered many times, since each registration handles one message at a time.

const stockTopic = "outbox"

var silent = watermill.NopLogger{}

func (l *lab) stockAMQP() wamqp.Config {
	cfg := wamqp.NewDurablePubSubConfig(os.Getenv("AMQP_URL"), wamqp.GenerateQueueNameTopicName)
	cfg.Queue.Arguments, cfg.Consume.Qos.PrefetchCount = quorum, 64
	cfg.Publish.ConfirmDelivery, cfg.Publish.ChannelPoolSize = true, 4
	return cfg
}

func (l *lab) stockSchema() (wsql.SchemaAdapter, wsql.OffsetsAdapter) {
	if l.driver == "postgres" {
		return wsql.DefaultPostgreSQLSchema{}, wsql.DefaultPostgreSQLOffsetsAdapter{}
	}
	return wsql.DefaultMySQLSchema{}, wsql.DefaultMySQLOffsetsAdapter{}
}

func (l *lab) stockReader(poll time.Duration) *wsql.Subscriber {
	schema, offsets := l.stockSchema()
	sub := must(wsql.NewSubscriber(l.db, wsql.SubscriberConfig{SchemaAdapter: schema, OffsetsAdapter: offsets, PollInterval: poll}, silent))
	check(sub.SubscribeInitialize(stockTopic))
	return sub
}

func (l *lab) stockWriter(db wsql.ContextExecutor) message.Publisher {
	schema, _ := l.stockSchema()
	return must(wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: schema}, silent))
}

func (l *lab) stockOutbox(db wsql.ContextExecutor) message.Publisher {
	return forwarder.NewPublisher(l.stockWriter(db), forwarder.PublisherConfig{ForwarderTopic: stockTopic})
}

func (l *lab) stockForward(from message.Subscriber) {
	to := must(wamqp.NewPublisher(l.stockAMQP(), silent))
	f := must(forwarder.NewForwarder(from, to, silent, forwarder.Config{ForwarderTopic: stockTopic}))
	go func() { check(f.Run(ctx)) }()
	<-f.Running()
	l.later(func() { check(f.Close()); check(to.Close()) })
}

func stockFill(pub message.Publisher, topic string, n int) {
	for ; n > 0; n -= 500 {
		batch := make([]*message.Message, min(n, 500))
		for i := range batch {
			batch[i] = message.NewMessage(watermill.NewULID(), payload)
		}
		check(pub.Publish(topic, batch...))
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

func stockDrain(n int) trial {
	return func(l *lab) result {
		l.declare()
		reader := l.stockReader(10 * time.Millisecond)
		stockFill(l.stockOutbox(l.db), l.name, n)
		start := time.Now()
		l.stockForward(reader)
		return l.awaitQueued(start, n)
	}
}

func stockFlow(work load, poll time.Duration) trial {
	return func(l *lab) result {
		l.declare()
		m := &meter{lab: l}
		m.stockHandle(must(wamqp.NewSubscriber(l.stockAMQP(), silent)), l.name, work.handlers, insertWork)
		l.stockForward(l.stockReader(poll))
		return m.drive(work, func(tx *sql.Tx, id string, _ int) error {
			return l.stockOutbox(tx).Publish(l.name, message.NewMessage(id, payload))
		})
	}
}

func stockConsume(n int) trial {
	return func(l *lab) result {
		l.declare()
		l.flood(n)
		m, start := &meter{lab: l}, time.Now()
		m.stockHandle(must(wamqp.NewSubscriber(l.stockAMQP(), silent)), l.name, 32, insertWork)
		return m.awaitEffects(start, n)
	}
}

// stockSQL registers 8 handlers: a consumer group runs one at a time, so more only fight over its offset.
func stockSQL(n int) trial {
	return func(l *lab) result {
		reader := l.stockReader(10 * time.Millisecond)
		stockFill(l.stockWriter(l.db), stockTopic, n)
		m, start := &meter{lab: l}, time.Now()
		m.stockHandle(reader, stockTopic, 8, slowWork)
		return m.awaitEffects(start, n)
	}
}
