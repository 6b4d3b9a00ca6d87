//go:build integration

package integration_test

import (
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// stockPubSub is an unmodified Watermill Pub/Sub with three declared topics, and the service's database.
type stockPubSub struct {
	*teststore.Instance
	t                   *testing.T
	paid, shipped, dead string

	newPublisher  func() (message.Publisher, error)
	newSubscriber func() (message.Subscriber, error)
}

func eachStockPubSub(t *testing.T, test func(t *testing.T, ps *stockPubSub)) {
	t.Parallel()
	for _, c := range []struct {
		name, driver string
		connect      func(*stockPubSub)
	}{
		{"watermill-amqp", "mysql", (*stockPubSub).overAMQP},
		{"watermill-sql on mysql", "mysql", (*stockPubSub).overSQL},
		{"watermill-sql on postgres", "postgres", (*stockPubSub).overSQL},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			ps := &stockPubSub{
				Instance: teststore.Open(t, testenv.NewDatabase(t, c.driver), 0), t: t,
				paid: testenv.Name(t, "paid"), shipped: testenv.Name(t, "shipped"), dead: testenv.Name(t, "dead"),
			}
			c.connect(ps)
			declarer := ps.subscriber().Subscriber.(message.SubscribeInitializer)
			for _, topic := range ps.topics() {
				require.NoError(t, declarer.SubscribeInitialize(topic))
			}
			test(t, ps)
		})
	}
}

func (ps *stockPubSub) topics() []string { return []string{ps.paid, ps.shipped, ps.dead} }

func (ps *stockPubSub) overAMQP() {
	// The queues have Millrace's names only so that WipeAMQP finds them.
	cfg := wamqp.NewDurablePubSubConfig(testenv.AMQPURL(ps.t), func(topic string) string { return topic + "/stock" })
	cfg.Publish.ConfirmDelivery = true
	ps.newPublisher = func() (message.Publisher, error) { return wamqp.NewPublisher(cfg, watermill.NopLogger{}) }
	ps.newSubscriber = func() (message.Subscriber, error) { return wamqp.NewSubscriber(cfg, watermill.NopLogger{}) }
	ps.t.Cleanup(func() {
		for _, topic := range ps.topics() {
			testenv.WipeAMQP(ps.t, topic, topic, "stock")
		}
	})
}

func (ps *stockPubSub) overSQL() {
	cfg := wsql.SubscriberConfig{SchemaAdapter: wsql.DefaultMySQLSchema{}, OffsetsAdapter: wsql.DefaultMySQLOffsetsAdapter{}, PollInterval: 50 * time.Millisecond}
	if ps.Driver == "postgres" {
		cfg.SchemaAdapter, cfg.OffsetsAdapter = wsql.DefaultPostgreSQLSchema{}, wsql.DefaultPostgreSQLOffsetsAdapter{}
	}
	ps.newPublisher = func() (message.Publisher, error) {
		return wsql.NewPublisher(ps.Pool, wsql.PublisherConfig{SchemaAdapter: cfg.SchemaAdapter}, nil)
	}
	ps.newSubscriber = func() (message.Subscriber, error) { return wsql.NewSubscriber(ps.Pool, cfg, nil) }
}

func (ps *stockPubSub) publisher() message.Publisher {
	publisher, err := ps.newPublisher()
	require.NoError(ps.t, err)
	ps.t.Cleanup(func() { assert.NoError(ps.t, publisher.Close()) })
	return publisher
}

// stockSubscriber closes once: a router does not wait for its own Close, and watermill-sql's cannot overlap another.
type stockSubscriber struct {
	message.Subscriber
	close func() error
}

func (s stockSubscriber) Close() error { return s.close() }

func (ps *stockPubSub) subscriber() stockSubscriber {
	stock, err := ps.newSubscriber()
	require.NoError(ps.t, err)
	subscriber := stockSubscriber{stock, sync.OnceValue(stock.Close)}
	ps.t.Cleanup(func() { assert.NoError(ps.t, subscriber.Close()) })
	return subscriber
}

// publish sends messages whose payload is their id, as JSON because watermill-sql takes nothing else.
func (ps *stockPubSub) publish(topic string, ids ...string) {
	publisher := ps.publisher()
	for _, id := range ids {
		require.NoError(ps.t, publisher.Publish(topic, message.NewMessage(id, []byte(`"`+id+`"`))))
	}
}

// collect returns all that a topic has been sent. Both Pub/Subs keep order, so a marker shows the end.
func (ps *stockPubSub) collect(topic string) (all []*message.Message) {
	ps.publish(topic, "end")
	messages, err := ps.subscriber().Subscribe(ps.t.Context(), topic)
	require.NoError(ps.t, err)
	for {
		msg := testenv.Receive(ps.t, messages)
		if msg.Ack(); msg.UUID == "end" {
			return all
		}
		all = append(all, msg)
	}
}
