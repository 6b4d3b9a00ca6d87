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

func (s *shop) plainChannel() *amqp091.Channel {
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
		s.cfg.Transport.URL, s.cfg.Outbox.Probe = url, 50*time.Millisecond
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.run(r)
		send := func(n int, opts ...outbox.Option) middleware.Route {
			route, err := s.topic.Send(s.Context(), r, event{n}, opts...)
			require.NoError(s, err)
			return route
		}
		assert.Equal(s, middleware.Direct, send(0))
		assert.Equal(s, middleware.ViaOutbox, send(1, outbox.Key("k")))
		_, err := s.topic.Send(s.Context(), r, event{}, outbox.ID(strings.Repeat("x", 256)))
		require.ErrorIs(s, err, outbox.ErrInvalid)

		link.Cut()
		assert.Equal(s, middleware.ViaOutbox, send(2))
		assert.True(s, r.Degraded())
		s.publish(r, 3)
		link.Heal()
		testenv.Eventually(s, "the probe", func() bool { return !r.Degraded() })
		assert.Equal(s, middleware.Direct, send(4))
		s.expect("stock", upTo(5)...)
	})
}

func TestTheRouterStartsWhileTheBrokerAndRedisAreDown(t *testing.T) {
	onAMQP(t, func(s *shop) {
		var broker, redis *testenv.Link
		s.cfg.Transport.URL, broker = testenv.LinkAMQP(s)
		s.cfg.Redis.URL, redis = testenv.LinkRedis(s)
		broker.Cut()
		redis.Cut()
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.topic.Handle(r, "coupon", recorder("coupon"))
		s.run(r)
		s.publishAll(r, 3, nil)
		broker.Heal()
		s.expect("stock", upTo(3)...)
		s.expect("coupon", upTo(3)...)
	})
}

func TestTheBrokersDeadLettersBecomePoison(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.cfg.Handlers = map[string]router.HandlerConfig{
			"expired":    {Queue: router.QueueConfig{TTL: 500 * time.Millisecond}},
			"overflowed": {Queue: router.QueueConfig{MaxLength: 1, Overflow: "drop-head"}},
		}
		start := func(names ...string) (*router.Router, func()) {
			r := s.router()
			for _, name := range names {
				s.topic.Handle(r, name, recorder(name), router.Beside("expired", "overflowed"))
			}
			return r, s.run(r)
		}
		_, stop := start("expired", "overflowed")
		stop()
		r, stop := start("healthy")
		s.publishAll(r, 2, nil)
		dead := s.awaitPoison(r, poison.Open, 3)
		stop()

		for _, entry := range dead {
			assert.EqualValues(s, entry.Handler, entry.Reason)
			assert.Equal(s, s.topic.Name(), entry.Topic)
			require.NoError(s, r.Poison().Replay(s.Context(), entry.ID))
		}
		start("expired", "overflowed")
		s.expect("expired", 0, 1)
		s.expect("overflowed", 0, 1)
	})
}

func TestADeadLetterIsCompensatedWhoeverCollectsIt(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.cfg.Handlers = map[string]router.HandlerConfig{"ship": {Queue: router.QueueConfig{TTL: time.Millisecond}}}
		shipping := func() (stop func()) {
			r := s.router()
			s.topic.Handle(r, "ship", recorder("ship"), s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return record(ctx, tx, "refund", e.N)
			}))
			return s.run(r)
		}
		shipping()()
		other := s.router()
		s.topic.Handle(other, "sms", recorder("sms"), router.Beside("ship"))
		s.run(other)
		s.publish(other, 1)
		s.awaitPoison(other, poison.Open, 1)

		shipping()
		s.expect("refund", 1)
	})
}

func TestAForeignMessagePastALimitIsPoisonAndWhole(t *testing.T) {
	onAMQP(t, func(s *shop) {
		s.cfg.Limits.Payload = 1 << 10
		r := s.router()
		s.topic.Handle(r, "strict", recorder("strict"))
		s.topic.Handle(r, "derives", recorder("derives"), router.Ordered(), router.AllowKeyless(),
			router.DeriveID(func(msg *message.Message) (string, error) { return string(msg.Payload), nil }))
		s.run(r)

		ch, huge := s.plainChannel(), strings.Repeat("x", 1<<20)
		for _, p := range []amqp091.Publishing{
			{MessageId: "huge", Body: []byte(huge)},
			{MessageId: "long key", Body: []byte(`{"n":9}`), Headers: amqp091.Table{"millrace_key": huge[:256]}},
			{Body: []byte(`{"n":1}`)},
			{MessageId: "fine", Body: []byte(`{"n":2}`), Headers: amqp091.Table{"__TypeId__": "Event", "count": int32(3), "list": []any{true}}},
		} {
			require.NoError(s, ch.PublishWithContext(s.Context(), s.topic.Name(), "", true, false, p))
		}
		s.expect("strict", 2)
		s.expect("derives", 1, 2)
		for _, dead := range s.awaitPoison(r, poison.Open, 5) {
			assert.Contains(s, dead.Error, map[string]string{"huge": "the limit is 1024", "long key": "key is 256 bytes", "": "has no id"}[dead.MessageID])
			if dead.MessageID == "huge" {
				assert.Equal(s, huge, string(dead.Message.Payload))
			}
		}
	})
}

// The procedure in docs/operations.md: stop, drain the old transport, and deploy.
func TestSwitchingTransportLosesAndReordersNothing(t *testing.T) {
	onAMQP(t, func(s *shop) { switchThrough(s, "amqp", "sql", "amqp") })
}

func switchThrough(s *shop, transports ...string) {
	s.cfg.Retry.Attempts, s.cfg.Retry.Later = 1, []time.Duration{100 * time.Millisecond}
	start := func() (stop func()) {
		r := s.router()
		s.topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N%4 == 0 && router.Message(ctx).Attempt == 1 {
				return errBug // so that each switch finds retries and held keys
			}
			return inOrder(ctx, tx, e)
		}, router.Ordered())
		return s.run(r)
	}
	published := 0
	for _, transport := range transports {
		s.use(transport)
		operator := s.router()
		publish := func() {
			for end := published + 10; published < end; published++ {
				s.publish(operator, published, keyed(published)...)
			}
		}
		stop := start()
		publish()
		testenv.Eventually(s, "traffic", func() bool { return len(s.effects("key0")) > (published-10)/keys })
		publish()
		stop()
		_, err := operator.Admin().DrainTransport(s.Context())
		require.NoError(s, err)
	}
	start()
	s.expectInOrder(published)
}
