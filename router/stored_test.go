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
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// onBrokers runs test on SQLite, with a bus and with each broker.
func onBrokers(t *testing.T, test func(s *shop)) {
	t.Parallel()
	for _, kind := range testenv.Transports() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, testenv.NewDatabase(t, "sqlite"), kind)
			if kind == "sql" {
				s.UseBus("sqlite")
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

func awaitFirstHandler(s *shop, r *router.Router, what string, done func(admin.HandlerStatus) bool) (h admin.HandlerStatus) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		status, err := r.Admin().Status(s.Context())
		require.NoError(s, err)
		h = status.Handlers[0]
		return done(h)
	})
	return h
}

// awaitBacklog waits until status counts n messages and at most so many copies, some of them in the transport. It returns how many are stored.
func awaitBacklog(s *shop, r *router.Router, n, copies int64) (stored int64) {
	s.Helper()
	return awaitFirstHandler(s, r, "the whole backlog in status", func(h admin.HandlerStatus) bool {
		return h.Broker != nil && h.Backlog > 0 && *h.Broker > 0 && h.Backlog+*h.Broker >= n && h.Backlog+*h.Broker <= n+copies
	}).Backlog
}

// Promise: Any number of instances.
func TestAnOrderedBacklogStaysInTheTransport(t *testing.T) {
	onBrokers(t, func(s *shop) {
		const total, bound, batch = 1000, 50, 128
		s.Config.Lease = time.Second
		s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {MaxStored: bound, Timeout: time.Hour}}
		var got arrivals
		var r *router.Router
		slow, release := context.WithCancel(s.Context())
		defer release()
		for range 2 {
			r = s.Router()
			s.Topic.HandleExternal(r, "ledger", func(ctx context.Context, e event) error { <-slow.Done(); return got.add(ctx, e) }, router.Ordered())
			s.Start(r)
		}
		s.PublishAll(r, total, inKeys(20))
		awaitBacklog(s, r, total, 4*batch) // a rebalance repeats what is stored but not yet acked
		assert.Never(s, func() bool {
			return s.Stored().Queued().AtHandlers().Count() > bound+4*batch // two batches for each instance
		}, s.Config.Lease, 50*time.Millisecond)
		release()
		got.expect(s, total)
	})
}

// Promise: Any number of instances.
func TestAPausedHandlerLeavesItsBacklogInTheTransport(t *testing.T) {
	onBrokers(t, func(s *shop) {
		const total = 300
		r := s.Router()
		var got arrivals
		s.Topic.HandleExternal(r, "ledger", got.add, router.Ordered())
		s.Topic.Handle(r, "stock", recorder("stock"))
		polled := router.NewTopic[event](testenv.Name(s, "polled"))
		polled.Handle(r, "witness", recorder("witness"))
		s.Start(r)
		require.NoError(s, r.Admin().Pause(s.Context(), "ledger"))
		require.NoError(s, r.Admin().Pause(s.Context(), "stock"))
		// Only a poll of all queues finds this message, because another instance publishes it. That poll sees the pauses too.
		other := s.Router()
		s.InTx(func(tx *sql.Tx) error { return polled.Publish(s.Context(), other, tx, event{}) })
		s.Expect("witness", 0)

		s.PublishAll(r, total, inKeys(20))
		assert.LessOrEqual(s, awaitBacklog(s, r, total, 0), int64(128), "one batch")
		require.NoError(s, r.Admin().Resume(s.Context(), "ledger"))
		got.expect(s, total)
		assert.LessOrEqual(s, s.Stored().Queued().InQueue(tables.HandlerQueue(s.Config.Service, "stock")).Count(), 128)
		require.NoError(s, r.Admin().Resume(s.Context(), "stock"))
		s.Expect("stock", upTo(total)...)
	})
}

// Promise: Trouble stays where it is.
func TestAHeldKeyLeavesRoomForOthers(t *testing.T) {
	for name, hold := range map[string]func(context.Context) error{
		"poison":        func(context.Context) error { return middleware.Permanent(errors.New("bad")) },
		"later attempt": func(context.Context) error { return errors.New("bad") },
		"hung run":      func(test context.Context) error { <-test.Done(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			onBrokers(t, func(s *shop) {
				s.Config.Retry = router.RetryConfig{Attempts: 1, Later: []time.Duration{time.Hour}}
				s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {MaxStored: 20, Timeout: 500 * time.Millisecond}}
				r := s.Router()
				var got arrivals
				s.Topic.HandleExternal(r, "ledger", func(ctx context.Context, e event) error {
					if router.Message(ctx).Key == "k0" {
						return hold(s.Context())
					}
					return got.add(ctx, e)
				}, router.Ordered())
				s.Start(r)
				s.PublishAll(r, 40, inKeys(1))
				awaitFirstHandler(s, r, "the held key's messages", func(h admin.HandlerStatus) bool { return h.Blocked == 39 })
				s.Publish(r, 1, outbox.Key("other"))
				got.expect(s, 1)
			})
		})
	}
}

func TestAnOpenBreakerLeavesTheBacklogInTheTransport(t *testing.T) {
	s := onSQLite(t)
	s.UseBus("sqlite")
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {MaxStored: 20, Breaker: router.BreakerConfig{Failures: 1, Probe: time.Millisecond}}}
	r := s.Router()
	var got arrivals
	down, mend := context.WithCancel(t.Context())
	defer mend()
	s.Topic.HandleExternal(r, "ledger", func(ctx context.Context, e event) error {
		if down.Err() == nil {
			return middleware.Outage(errors.New("the gateway is down"))
		}
		return got.add(ctx, e)
	}, router.Ordered())
	s.Start(r)
	s.PublishAll(r, 100, inKeys(1))
	awaitFirstHandler(s, r, "a full queue", func(h admin.HandlerStatus) bool { return h.Breaker != nil && h.Backlog >= 18 })
	assert.Never(t, func() bool {
		return s.Stored().Queued().AtHandlers().Count() > 50
	}, time.Second, 50*time.Millisecond)
	mend()
	got.expect(s, 100)
	s.AwaitPoison(r, poison.Open, 0)
}

// slowAcks is a backend that says that its acks take an hour.
type slowAcks struct{ backends.Backend }

func (slowAcks) Traits() backends.Traits { return backends.Traits{AckDelay: time.Hour} }

func TestAMessageThatMayHaveRunRestsUntilItsAckIsThrough(t *testing.T) {
	s := onSQLite(t)
	channel := gochannel.NewGoChannel(gochannel.Config{}, nil)
	r := s.Router(router.WithBackend(slowAcks{backends.Wrap(channel, func(backends.Subscription) (message.Subscriber, error) { return channel, nil })}))
	s.Topic.Handle(r, "a", recorder("a"))
	s.Topic.Handle(r, "ordered", recorder("ordered"), router.Ordered(), router.AllowKeyless())
	s.Start(r)
	s.Publish(r, 1)
	s.Expect("ordered", 1)
	assert.Zero(t, awaitFirstHandler(s, r, "the resting message", func(h admin.HandlerStatus) bool { return h.Backlog == 1 }).Retries)
	assert.Equal(t, 1, s.Stored().Queued().DelayedByAtLeast(time.Hour).Count())
	awaitHandled(s, 1)
	advance(r, time.Hour+time.Second)
	s.Expect("a", 1)
}
