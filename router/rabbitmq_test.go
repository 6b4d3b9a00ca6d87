//go:build integration

package router_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// onRabbitMQ runs a test that depends on the broker, but not on the database.
func onRabbitMQ(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	return newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
}

func (s *shop) bindTo(key string) {
	s.cfg.Topics = map[string]router.TopicConfig{s.topic.Name(): {ExchangeType: "topic", RoutingKey: key}}
}

func (s *shop) shipping(opts ...router.HandlerOption) *router.Router {
	r := s.router()
	s.topic.Handle(r, "ship", recorder("ship"), opts...)
	return r
}

func TestAChangedBindingIsRefused(t *testing.T) {
	onAMQP(t, func(s *shop) {
		// A start that fails binds nothing, so its config is not recorded.
		s.cfg.Topics = map[string]router.TopicConfig{s.topic.Name(): {Exchange: testenv.Name(s, "typo"), Existing: true}}
		require.ErrorContains(s, s.shipping().Run(s.Context()), "its owner must create it")

		s.bindTo("order.created")
		old := s.shipping()
		stop := s.run(old)
		refused := func(want string) {
			s.Helper()
			ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
			defer cancel()
			err := s.shipping().Run(ctx)
			require.ErrorContains(s, err, `with routing key "order.created", and the config asks for`)
			require.ErrorContains(s, err, want)
		}
		s.cfg.Handlers = map[string]router.HandlerConfig{"ship": {Queue: router.QueueConfig{Name: testenv.Name(s, "queue")}}}
		refused("through queue")
		s.cfg.Handlers, s.cfg.Topics = nil, map[string]router.TopicConfig{s.topic.Name(): {Exchange: "other"}}
		refused(`exchange "other"`)
		s.bindTo("order.paid")
		refused(`"order.paid"`)

		// The old instance goes on, and the refused ones have bound nothing.
		s.publish(old, 1)
		s.publish(old, 2, outbox.RoutingKey("order.paid"), outbox.Optional())
		s.expect("ship", 1)
		s.awaitEmptyQueues()
		stop()

		s.bindTo("order.created")
		_, err := s.router().Admin().RemoveSubscription(s.Context(), "ship")
		require.NoError(s, err)
		s.bindTo("order.paid")
		r := s.shipping()
		s.run(r)
		s.publish(r, 3)
		s.expect("ship", 1, 3)
	})
}

func TestABindingThatWasNeverRecordedRunsNoHandler(t *testing.T) {
	s := onRabbitMQ(t)
	s.bindTo("order.created")
	s.run(s.shipping())()
	_, err := s.db.Exec("UPDATE millrace_subscriptions SET binding = NULL") // as the first release leaves it
	require.NoError(t, err)

	s.bindTo("order.paid")
	r := s.shipping(s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
		return record(ctx, tx, "refund", e.N)
	}))
	s.run(r)
	s.publish(r, 1, outbox.RoutingKey("order.created"))
	s.publish(r, 2)
	require.NoError(t, s.plainChannel().Publish(s.topic.Name(), "audit", false, false,
		amqp091.Publishing{MessageId: "copied", Body: []byte(`{"n":3}`), Headers: amqp091.Table{"CC": []any{"order.paid"}}}))
	stray := s.awaitPoison(r, poison.Open, 1)[0]
	assert.Contains(t, stray.Error, `"order.created" does not match the topic's "order.paid"`)
	s.expect("ship", 2, 3)

	require.NoError(t, r.Poison().Replay(t.Context(), stray.ID))
	s.expect("ship", 1, 2, 3)
	assert.Empty(t, s.effects("refund"))
}

func TestAFullQueueDoesNotFloodTheOtherSubscribers(t *testing.T) {
	s := onRabbitMQ(t)
	const count = 100
	s.cfg.Transport.QueueType = "classic" // its limit is exact
	s.cfg.Handlers = map[string]router.HandlerConfig{"ship": {Queue: router.QueueConfig{MaxLength: 1}}}
	s.run(s.shipping())()
	ch := s.plainChannel()
	other, err := ch.QueueDeclare("", false, true, true, false, nil)
	require.NoError(t, err)
	require.NoError(t, ch.QueueBind(other.Name, "", s.topic.Name(), false, nil))
	copies := func() int {
		state, err := ch.QueueDeclarePassive(other.Name, false, true, true, false, nil)
		require.NoError(t, err)
		return state.Messages
	}

	s.cfg.Lease = 1000 * time.Hour // longer than any move of the clock
	r := s.router()
	s.publishAll(r, count, nil)
	s.run(r)
	testenv.Eventually(t, "five probes", func() bool {
		advance(r, 10*time.Second)
		return copies() >= count+5
	})
	assert.Less(t, copies(), count+count/2)

	_, err = ch.QueueDelete(s.cfg.Service+"/ship", false, false, false)
	require.NoError(t, err)
	testenv.Eventually(t, "an empty outbox", func() bool {
		advance(r, 10*time.Second)
		return s.numbers("SELECT COUNT(*) FROM millrace_queue")[0] == 0
	})
}

func TestAHandlerLearnsTheRoutingKey(t *testing.T) {
	for _, transport := range testenv.Transports() {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, testenv.NewDatabase(t, "sqlite"), transport)
			s.bindTo("order.*")
			r := s.router()
			s.topic.Handle(r, "audit", func(ctx context.Context, tx *sql.Tx, e event) error {
				return record(ctx, tx, router.Message(ctx).RoutingKey, e.N)
			}, router.Ordered(), router.AllowKeyless())
			s.run(r)
			s.publish(r, 1, outbox.RoutingKey("order.paid"))
			_, err := s.topic.Send(t.Context(), r, event{2}, outbox.RoutingKey("order.shipped"))
			require.NoError(t, err)
			s.expect("order.paid", 1)
			s.expect("order.shipped", 2)
		})
	}
}

func TestAnIDFromThePayloadWins(t *testing.T) {
	s := onRabbitMQ(t)
	s.cfg.Retry.Attempts = 2
	r := s.router()
	s.topic.Handle(r, "pay", func(ctx context.Context, tx *sql.Tx, e event) error {
		if e.N == 9 {
			return errBug
		}
		return record(ctx, tx, "pay", e.N)
	}, router.PreferID(func(msg *message.Message) (string, error) {
		var body struct{ Event string }
		err := json.Unmarshal(msg.Payload, &body)
		return body.Event, err
	}))
	s.run(r)
	ch := s.plainChannel()
	for id, body := range map[string]string{
		"first": `{"event":"E1","n":1}`, "again": `{"event":"E1","n":1}`, "own": `{"n":2}`, "fails": `{"event":"E9","n":9}`, "broken": `{"event":7,"n":7}`,
	} {
		require.NoError(t, ch.Publish(s.topic.Name(), "till.4", false, false, amqp091.Publishing{MessageId: id, AppId: "till", Body: []byte(body)}))
	}
	dead := map[string]*poison.Detail{}
	for _, entry := range s.awaitPoison(r, poison.Open, 2) {
		dead[entry.MessageID] = entry
	}
	require.Contains(t, dead, "E9")
	assert.Subset(t, dead["E9"].Message.Metadata, message.Metadata{
		"millrace_replaced_id": "fails", "millrace_amqp_routing_key": "till.4", "millrace_amqp_app_id": "till",
	})
	require.Contains(t, dead, "broken")
	assert.Contains(t, dead["broken"].Error, "find the preferred id")
	s.awaitHandled(2)
	s.expect("pay", 1, 2)
	assert.Equal(t, []int{2}, s.numbers("SELECT COUNT(*) FROM millrace_inbox WHERE CAST(msg_id AS TEXT) IN ('E1', 'own')"))
}
