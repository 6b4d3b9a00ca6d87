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

func bindTo(s *shop, key string) {
	s.Config.Topics = map[string]router.TopicConfig{s.Topic.Name(): {ExchangeType: "topic", RoutingKey: key}}
}

func shippingOf(s *shop, opts ...router.HandlerOption) *router.Router {
	r := s.Router()
	s.Topic.Handle(r, "ship", recorder("ship"), opts...)
	return r
}

// Promise: The transport is configuration.
func TestAChangedBindingIsRefused(t *testing.T) {
	onAMQP(t, func(s *shop) {
		// A start that fails binds nothing, so its config is not recorded.
		s.Config.Topics = map[string]router.TopicConfig{s.Topic.Name(): {Exchange: testenv.Name(s, "typo"), Existing: true}}
		require.ErrorContains(s, shippingOf(s).Run(s.Context()), "its owner must create it")

		bindTo(s, "order.created")
		old := shippingOf(s)
		stop := s.Start(old)
		refused := func(want string) {
			s.Helper()
			ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
			defer cancel()
			err := shippingOf(s).Run(ctx)
			require.ErrorContains(s, err, `with routing key "order.created", and the config asks for`)
			require.ErrorContains(s, err, want)
		}
		s.Config.Handlers = map[string]router.HandlerConfig{"ship": {Queue: router.QueueConfig{Name: testenv.Name(s, "queue")}}}
		refused("through queue")
		s.Config.Handlers, s.Config.Topics = nil, map[string]router.TopicConfig{s.Topic.Name(): {Exchange: "other"}}
		refused(`exchange "other"`)
		bindTo(s, "order.paid")
		refused(`"order.paid"`)

		// The old instance goes on, and the refused ones have bound nothing.
		s.Publish(old, 1)
		s.Publish(old, 2, outbox.RoutingKey("order.paid"), outbox.Optional())
		s.Expect("ship", 1)
		s.Stored().Queued().Await(0)
		stop()

		bindTo(s, "order.created")
		_, err := s.Router().Admin().RemoveSubscription(s.Context(), "ship")
		require.NoError(s, err)
		bindTo(s, "order.paid")
		r := shippingOf(s)
		s.Start(r)
		s.Publish(r, 3)
		s.Expect("ship", 1, 3)
	})
}

func TestABindingThatWasNeverRecordedRunsNoHandler(t *testing.T) {
	s := onRabbitMQ(t)
	bindTo(s, "order.created")
	s.Start(shippingOf(s))()
	s.Stored().ForgetBindings() // as the first release leaves it

	bindTo(s, "order.paid")
	r := shippingOf(s, s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
		return record(ctx, tx, "refund", e.N)
	}))
	s.Start(r)
	s.Publish(r, 1, outbox.RoutingKey("order.created"))
	s.Publish(r, 2)
	require.NoError(t, plainChannel(s).Publish(s.Topic.Name(), "audit", false, false,
		amqp091.Publishing{MessageId: "copied", Body: []byte(`{"n":3}`), Headers: amqp091.Table{"CC": []any{"order.paid"}}}))
	stray := s.AwaitPoison(r, poison.Open, 1)[0]
	assert.Contains(t, stray.Error, `"order.created" does not match the topic's "order.paid"`)
	s.Expect("ship", 2, 3)

	require.NoError(t, r.Poison().Replay(t.Context(), stray.ID))
	s.Expect("ship", 1, 2, 3)
	assert.Empty(t, s.Effects("refund"))
}

// Promise: Trouble stays where it is.
func TestAFullQueueDoesNotFloodTheOtherSubscribers(t *testing.T) {
	s := onRabbitMQ(t)
	const count = 100
	s.Config.Transport.QueueType = "classic" // its limit is exact
	s.Config.Handlers = map[string]router.HandlerConfig{"ship": {Queue: router.QueueConfig{MaxLength: 1}}}
	s.Start(shippingOf(s))()
	ch := plainChannel(s)
	other, err := ch.QueueDeclare("", false, true, true, false, nil)
	require.NoError(t, err)
	require.NoError(t, ch.QueueBind(other.Name, "", s.Topic.Name(), false, nil))
	copies := func() int {
		state, err := ch.QueueDeclarePassive(other.Name, false, true, true, false, nil)
		require.NoError(t, err)
		return state.Messages
	}

	s.Config.Lease = 1000 * time.Hour // longer than any move of the clock
	r := s.Router()
	s.PublishAll(r, count, nil)
	s.Start(r)
	testenv.Eventually(t, "five probes", func() bool {
		advance(r, 10*time.Second)
		return copies() >= count+5
	})
	assert.Less(t, copies(), count+count/2)

	_, err = ch.QueueDelete(s.Config.Service+"/ship", false, false, false)
	require.NoError(t, err)
	testenv.Eventually(t, "an empty outbox", func() bool {
		advance(r, 10*time.Second)
		return s.Stored().Queued().Count() == 0
	})
}

func TestAHandlerLearnsTheRoutingKey(t *testing.T) {
	for _, transport := range testenv.Transports() {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, testenv.NewDatabase(t, "sqlite"), transport)
			bindTo(s, "order.*")
			r := s.Router()
			s.Topic.Handle(r, "audit", func(ctx context.Context, tx *sql.Tx, e event) error {
				return record(ctx, tx, router.Message(ctx).RoutingKey, e.N)
			}, router.Ordered(), router.AllowKeyless())
			s.Start(r)
			s.Publish(r, 1, outbox.RoutingKey("order.paid"))
			_, err := s.Topic.Send(t.Context(), r, event{N: 2}, outbox.RoutingKey("order.shipped"))
			require.NoError(t, err)
			s.Expect("order.paid", 1)
			s.Expect("order.shipped", 2)
		})
	}
}

func TestAnIDFromThePayloadWins(t *testing.T) {
	s := onRabbitMQ(t)
	s.Config.Retry.Attempts = 2
	r := s.Router()
	s.Topic.Handle(r, "pay", func(ctx context.Context, tx *sql.Tx, e event) error {
		if e.N == 9 {
			return errBug
		}
		return record(ctx, tx, "pay", e.N)
	}, router.PreferID(func(msg *message.Message) (string, error) {
		var body struct{ Event string }
		err := json.Unmarshal(msg.Payload, &body)
		return body.Event, err
	}))
	s.Start(r)
	ch := plainChannel(s)
	for id, body := range map[string]string{
		"first": `{"event":"E1","n":1}`, "again": `{"event":"E1","n":1}`, "own": `{"n":2}`, "fails": `{"event":"E9","n":9}`, "broken": `{"event":7,"n":7}`,
	} {
		require.NoError(t, ch.Publish(s.Topic.Name(), "till.4", false, false, amqp091.Publishing{MessageId: id, AppId: "till", Body: []byte(body)}))
	}
	dead := map[string]*poison.Detail{}
	for _, entry := range s.AwaitPoison(r, poison.Open, 2) {
		dead[entry.MessageID] = entry
	}
	require.Contains(t, dead, "E9")
	assert.Subset(t, dead["E9"].Message.Metadata, message.Metadata{
		"millrace_replaced_id": "fails", "millrace_amqp_routing_key": "till.4", "millrace_amqp_app_id": "till",
	})
	require.Contains(t, dead, "broken")
	assert.Contains(t, dead["broken"].Error, "find the preferred id")
	awaitHandled(s, 2)
	s.Expect("pay", 1, 2)
	assert.Equal(t, 1, s.Stored().Recorded().WithID("E1").Count())
	assert.Equal(t, 1, s.Stored().Recorded().WithID("own").Count())
}
