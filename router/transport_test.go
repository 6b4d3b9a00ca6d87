//go:build integration

package router_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func onAMQP(t *testing.T, test func(s *shop)) {
	t.Helper()
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) { test(newShop(t, database, "amqp")) })
}

func plainChannel(s *shop) *amqp091.Channel {
	conn, err := amqp091.Dial(testenv.AMQPURL(s))
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	require.NoError(s, err)
	return ch
}

func TestSendDegradesAndReturnsByItself(t *testing.T) {
	onAMQP(t, func(s *shop) {
		url, link := testenv.LinkAMQP(s)
		s.Config.Transport.URL, s.Config.Outbox.Probe = url, 50*time.Millisecond
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		send := func(n int, opts ...outbox.Option) middleware.Route {
			route, err := s.Topic.Send(s.Context(), r, event{N: n}, opts...)
			require.NoError(s, err)
			return route
		}
		assert.Equal(s, middleware.Direct, send(0))
		assert.Equal(s, middleware.ViaOutbox, send(1, outbox.Key("k")))
		_, err := s.Topic.Send(s.Context(), r, event{}, outbox.ID(strings.Repeat("x", 256)))
		require.ErrorIs(s, err, outbox.ErrInvalid)

		link.Cut()
		assert.Equal(s, middleware.ViaOutbox, send(2))
		assert.True(s, r.Degraded())
		s.Publish(r, 3)
		link.Heal()
		testenv.Eventually(s, "the probe", func() bool { return !r.Degraded() })
		assert.Equal(s, middleware.Direct, send(4))
		s.Expect("stock", upTo(5)...)
	})
}

// Promise: Sent if and only if committed.
func TestTheRouterStartsWhileTheBrokerAndRedisAreDown(t *testing.T) {
	onAMQP(t, func(s *shop) {
		var broker, redis *testenv.Link
		s.Config.Transport.URL, broker = testenv.LinkAMQP(s)
		s.Config.Redis.URL, redis = testenv.LinkRedis(s)
		broker.Cut()
		redis.Cut()
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Topic.Handle(r, "coupon", recorder("coupon"))
		s.Start(r)
		s.PublishAll(r, 3, nil)
		broker.Heal()
		s.Expect("stock", upTo(3)...)
		s.Expect("coupon", upTo(3)...)
	})
}

// Promise: Nothing vanishes.
func TestTheBrokersDeadLettersBecomePoison(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{
			"expired":    {Queue: router.QueueConfig{TTL: 500 * time.Millisecond}},
			"overflowed": {Queue: router.QueueConfig{MaxLength: 1, Overflow: "drop-head"}},
		}
		start := func(names ...string) (*router.Router, func()) {
			r := s.Router()
			for _, name := range names {
				s.Topic.Handle(r, name, recorder(name), router.Beside("expired", "overflowed"))
			}
			return r, s.Start(r)
		}
		_, stop := start("expired", "overflowed")
		stop()
		r, stop := start("healthy")
		s.PublishAll(r, 2, nil)
		dead := s.AwaitPoison(r, poison.Open, 3)
		stop()

		for _, entry := range dead {
			assert.EqualValues(s, entry.Handler, entry.Reason)
			assert.Equal(s, s.Topic.Name(), entry.Topic)
			require.NoError(s, r.Poison().Replay(s.Context(), entry.ID))
		}
		start("expired", "overflowed")
		s.Expect("expired", 0, 1)
		s.Expect("overflowed", 0, 1)
	})
}

func TestADeadLetterIsCompensatedWhoeverCollectsIt(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{"ship": {Queue: router.QueueConfig{TTL: time.Millisecond}}}
		shipping := func() (stop func()) {
			r := s.Router()
			s.Topic.Handle(r, "ship", recorder("ship"), s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return record(ctx, tx, "refund", e.N)
			}))
			return s.Start(r)
		}
		shipping()()
		other := s.Router()
		s.Topic.Handle(other, "sms", recorder("sms"), router.Beside("ship"))
		s.Start(other)
		s.Publish(other, 1)
		s.AwaitPoison(other, poison.Open, 1)

		shipping()
		s.Expect("refund", 1)
	})
}

// Promise: Nothing vanishes.
func TestAForeignMessagePastALimitIsPoisonAndWhole(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.Config.Limits.Payload = 1 << 10
		r := s.Router()
		s.Topic.Handle(r, "strict", recorder("strict"))
		s.Topic.Handle(r, "derives", recorder("derives"), router.Ordered(), router.AllowKeyless(),
			router.DeriveID(func(msg *message.Message) (string, error) { return string(msg.Payload), nil }))
		s.Start(r)

		ch, huge := plainChannel(s), strings.Repeat("x", 1<<20)
		for _, p := range []amqp091.Publishing{
			{MessageId: "huge", Body: []byte(huge)},
			{MessageId: "long key", Body: []byte(`{"n":9}`), Headers: amqp091.Table{"millrace_key": huge[:256]}},
			{Body: []byte(`{"n":1}`)},
			{MessageId: "fine", Body: []byte(`{"n":2}`), Headers: amqp091.Table{"__TypeId__": "Event", "count": int32(3), "list": []any{true}}},
		} {
			require.NoError(s, ch.PublishWithContext(s.Context(), s.Topic.Name(), "", true, false, p))
		}
		s.Expect("strict", 2)
		s.Expect("derives", 1, 2)
		for _, dead := range s.AwaitPoison(r, poison.Open, 5) {
			assert.Contains(s, dead.Error, map[string]string{"huge": "the limit is 1024", "long key": "key is 256 bytes", "": "has no id"}[dead.MessageID])
			if dead.MessageID == "huge" {
				assert.Equal(s, huge, string(dead.Message.Payload))
			}
		}
	})
}

// The procedure in docs/operations.md: stop, drain the old transport, and deploy.
//
// Promise: The transport is configuration.
func TestSwitchingTransportLosesAndReordersNothing(t *testing.T) {
	onAMQP(t, func(s *shop) { switchThrough(s, "amqp", "sql", "amqp") })
}

func switchThrough(s *shop, transports ...string) {
	s.Config.Retry.Attempts, s.Config.Retry.Later = 1, []time.Duration{100 * time.Millisecond}
	start := func() (stop func()) {
		r := s.Router()
		s.Topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N%4 == 0 && router.Message(ctx).Attempt == 1 {
				return errBug // so that each switch finds retries and held keys
			}
			return inOrder(ctx, tx, e)
		}, router.Ordered())
		return s.Start(r)
	}
	published := 0
	for _, transport := range transports {
		s.Use(transport)
		operator := s.Router()
		publish := func() {
			for end := published + 10; published < end; published++ {
				s.Publish(operator, published, keyed(published)...)
			}
		}
		stop := start()
		publish()
		testenv.Eventually(s, "traffic", func() bool { return len(s.Effects("key0")) > (published-10)/keys })
		publish()
		stop()
		_, err := operator.Admin().DrainTransport(s.Context())
		require.NoError(s, err)
	}
	start()
	expectInOrder(s, published)
}
