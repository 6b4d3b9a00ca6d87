package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// useBus moves the shop to a bus in a database of its own.
func (s *shop) useBus() {
	bus := testenv.NewDatabase(s, "sqlite")
	s.cfg.Transport = router.TransportConfig{Kind: "sql", Driver: bus.Driver, DSN: bus.DSN}
}

// onBrokers runs test on SQLite, with a bus and with each broker.
func onBrokers(t *testing.T, test func(s *shop)) {
	t.Parallel()
	for _, kind := range testenv.Transports() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, testenv.NewDatabase(t, "sqlite"), kind)
			if kind == "sql" {
				s.useBus()
			}
			test(s)
		})
	}
}

// arrivals records the order in which an external handler gets each key's messages.
type arrivals struct {
	mu    sync.Mutex
	byKey map[string][]int
	total int
}

func (a *arrivals) add(ctx context.Context, e event) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byKey == nil {
		a.byKey = map[string][]int{}
	}
	key := router.Message(ctx).Key
	if slices.Contains(a.byKey[key], e.N) { // a busy machine can lose a short lease, and an external handler then runs again
		return nil
	}
	a.byKey[key], a.total = append(a.byKey[key], e.N), a.total+1
	return nil
}

// expect waits for n messages, and requires that each first came in the order of its key.
func (a *arrivals) expect(s *shop, n int) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%d messages", n), func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.total >= n
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	require.Equal(s, n, a.total)
	for key, numbers := range a.byKey {
		require.IsIncreasing(s, numbers, key)
	}
}

func inKeys(keys int) func(int) []outbox.Option {
	return func(n int) []outbox.Option { return []outbox.Option{outbox.Key(fmt.Sprint("k", n%keys))} }
}

func (s *shop) awaitFirstHandler(r *router.Router, what string, done func(admin.HandlerStatus) bool) (h admin.HandlerStatus) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		status, err := r.Admin().Status(s.Context())
		require.NoError(s, err)
		h = status.Handlers[0]
		return done(h)
	})
	return h
}

// awaitBacklog waits until status counts n messages, some of them in the transport. It returns how many are stored.
func (s *shop) awaitBacklog(r *router.Router, n int64) (stored int64) {
	s.Helper()
	return s.awaitFirstHandler(r, "the whole backlog in status", func(h admin.HandlerStatus) bool {
		return h.Broker != nil && h.Backlog > 0 && *h.Broker > 0 && h.Backlog+*h.Broker == n
	}).Backlog
}

func TestAnOrderedBacklogStaysInTheTransport(t *testing.T) {
	onBrokers(t, func(s *shop) {
		const total, bound, batch = 1000, 50, 128
		s.cfg.Lease = time.Second
		s.cfg.Handlers = map[string]router.HandlerConfig{"ledger": {MaxStored: bound, Timeout: time.Hour}}
		var got arrivals
		var r *router.Router
		slow, release := context.WithCancel(s.Context())
		defer release()
		for range 2 {
			r = s.router()
			s.topic.HandleExternal(r, "ledger", func(ctx context.Context, e event) error { <-slow.Done(); return got.add(ctx, e) }, router.Ordered())
			s.run(r)
		}
		s.publishAll(r, total, inKeys(20))
		s.awaitBacklog(r, total)
		assert.Never(s, func() bool {
			return s.numbers("SELECT COUNT(*) FROM millrace_queue WHERE queue LIKE 'handler/%'")[0] > bound+4*batch // two batches for each instance
		}, s.cfg.Lease, 50*time.Millisecond)
		release()
		got.expect(s, total)
	})
}

func TestAPausedHandlerLeavesItsBacklogInTheTransport(t *testing.T) {
	onBrokers(t, func(s *shop) {
		const total = 300
		r := s.router()
		var got arrivals
		s.topic.HandleExternal(r, "ledger", got.add, router.Ordered())
		s.topic.Handle(r, "stock", recorder("stock"))
		polled := router.NewTopic[event](testenv.Name(s, "polled"))
		polled.Handle(r, "witness", recorder("witness"))
		s.run(r)
		require.NoError(s, r.Admin().Pause(s.Context(), "ledger"))
		require.NoError(s, r.Admin().Pause(s.Context(), "stock"))
		// Only a poll of all queues finds this message, because another instance publishes it. That poll sees the pauses too.
		other := s.router()
		s.inTx(func(tx *sql.Tx) error { return polled.Publish(s.Context(), other, tx, event{}) })
		s.expect("witness", 0)

		s.publishAll(r, total, inKeys(20))
		assert.LessOrEqual(s, s.awaitBacklog(r, total), int64(128), "one batch")
		require.NoError(s, r.Admin().Resume(s.Context(), "ledger"))
		got.expect(s, total)
		assert.LessOrEqual(s, s.numbers("SELECT COUNT(*) FROM millrace_queue WHERE queue LIKE '%/stock'")[0], 128)
		require.NoError(s, r.Admin().Resume(s.Context(), "stock"))
		s.expect("stock", upTo(total)...)
	})
}

func TestAHeldKeyLeavesRoomForOthers(t *testing.T) {
	for name, hold := range map[string]func(context.Context) error{
		"poison":        func(context.Context) error { return middleware.Permanent(errors.New("bad")) },
		"later attempt": func(context.Context) error { return errors.New("bad") },
		"hung run":      func(test context.Context) error { <-test.Done(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			onBrokers(t, func(s *shop) {
				s.cfg.Retry = router.RetryConfig{Attempts: 1, Later: []time.Duration{time.Hour}}
				s.cfg.Handlers = map[string]router.HandlerConfig{"ledger": {MaxStored: 20, Timeout: 500 * time.Millisecond}}
				r := s.router()
				var got arrivals
				s.topic.HandleExternal(r, "ledger", func(ctx context.Context, e event) error {
					if router.Message(ctx).Key == "k0" {
						return hold(s.Context())
					}
					return got.add(ctx, e)
				}, router.Ordered())
				s.run(r)
				s.publishAll(r, 40, inKeys(1))
				s.awaitFirstHandler(r, "the held key's messages", func(h admin.HandlerStatus) bool { return h.Blocked == 39 })
				s.publish(r, 1, outbox.Key("other"))
				got.expect(s, 1)
			})
		})
	}
}

func TestAnOpenBreakerLeavesTheBacklogInTheTransport(t *testing.T) {
	s := onSQLite(t)
	s.useBus()
	s.cfg.Handlers = map[string]router.HandlerConfig{"ledger": {MaxStored: 20, Breaker: router.BreakerConfig{Failures: 1, Probe: time.Millisecond}}}
	r := s.router()
	var got arrivals
	down, mend := context.WithCancel(t.Context())
	defer mend()
	s.topic.HandleExternal(r, "ledger", func(ctx context.Context, e event) error {
		if down.Err() == nil {
			return middleware.Outage(errors.New("the gateway is down"))
		}
		return got.add(ctx, e)
	}, router.Ordered())
	s.run(r)
	s.publishAll(r, 100, inKeys(1))
	s.awaitFirstHandler(r, "a full queue", func(h admin.HandlerStatus) bool { return h.Breaker != nil && h.Backlog >= 18 })
	assert.Never(t, func() bool {
		return s.numbers("SELECT COUNT(*) FROM millrace_queue WHERE queue LIKE 'handler/%'")[0] > 50
	}, time.Second, 50*time.Millisecond)
	mend()
	got.expect(s, 100)
	s.awaitPoison(r, poison.Open, 0)
}

// slowAcks is a backend that says that its acks take an hour.
type slowAcks struct{ backends.Backend }

func (slowAcks) Traits() backends.Traits { return backends.Traits{AckDelay: time.Hour} }

func TestAMessageThatMayHaveRunRestsUntilItsAckIsThrough(t *testing.T) {
	s := onSQLite(t)
	channel := gochannel.NewGoChannel(gochannel.Config{}, nil)
	r := s.router(router.WithBackend(slowAcks{backends.Wrap(channel, func(backends.Subscription) (message.Subscriber, error) { return channel, nil })}))
	s.topic.Handle(r, "a", recorder("a"))
	s.topic.Handle(r, "ordered", recorder("ordered"), router.Ordered(), router.AllowKeyless())
	s.run(r)
	s.publish(r, 1)
	s.expect("ordered", 1)
	assert.Zero(t, s.awaitFirstHandler(r, "the resting message", func(h admin.HandlerStatus) bool { return h.Backlog == 1 }).Retries)
	assert.Len(t, s.numbers("SELECT 1 FROM millrace_queue WHERE due_at - created_at >= 3600000000"), 1)
	s.awaitHandled(1)
	advance(r, time.Hour+time.Second)
	s.expect("a", 1)
}
