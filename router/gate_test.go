package router_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestInstancesShareARate(t *testing.T) {
	everywhere(t, func(s *shop) {
		const messages, perSecond = 40, 20
		s.Config.Handlers = map[string]router.HandlerConfig{"charge": {Rate: perSecond}}
		var r *router.Router
		for range 3 {
			r = s.Router()
			s.Topic.Handle(r, "charge", recorder("charge"))
			s.Start(r)
		}
		began := time.Now()
		s.PublishAll(r, messages, nil)
		s.Expect("charge", upTo(messages)...)
		// A busy machine can only make this longer.
		assert.GreaterOrEqual(s, time.Since(began), (messages-2)*time.Second/perSecond)
	})
}

func TestARateLeavesTheBacklogWhereItIs(t *testing.T) {
	s := onSQLite(t)
	s.Config.Handlers = map[string]router.HandlerConfig{"charge": {Rate: 1.0 / 3600, Timeout: time.Second}}
	r := s.Router()
	s.Topic.Handle(r, "charge", recorder("charge"), router.Tags("card"))
	s.Topic.Handle(r, "other", recorder("other"))
	s.Start(r)
	s.PublishAll(r, 10, func(n int) []outbox.Option {
		return []outbox.Option{outbox.Tag(map[bool]string{true: "card", false: "cash"}[n >= 5])}
	})
	s.Expect("other", upTo(10)...)
	s.Expect("charge", 5) // a message that the handler does not take uses no start
	awaitHandled(s, 11)
	assert.Equal(t, 4, s.Stored().Queued().NeverClaimed().Count())
	advance(r, time.Hour)
	s.Expect("charge", 5, 6)
}

func TestABreakerOpensForAllInstancesAndCostsNoAttempt(t *testing.T) {
	everywhere(t, func(s *shop) {
		const messages = 30
		s.Config.Retry = router.RetryConfig{Attempts: 2, Initial: time.Hour, Later: []time.Duration{}}
		s.Config.Handlers = map[string]router.HandlerConfig{
			"charge": {Concurrency: 1, Timeout: time.Hour, Breaker: router.BreakerConfig{Failures: 3, Probe: 10 * time.Millisecond}},
		}
		var (
			watching, healed atomic.Bool
			probing          atomic.Int64
			probes           = make(chan int, 1000)
			alerts           = make(chan admin.Alert, 100)
		)
		s.Config.Alerts.Lag = 3 * time.Second
		boot := func() *router.Router {
			r := s.Router(router.WithAlertHook(func(_ context.Context, a admin.Alert) error {
				if a.Kind == admin.AlertBreaker {
					alerts <- a
				}
				return nil
			}))
			s.Topic.Handle(r, "charge", func(ctx context.Context, tx *sql.Tx, e event) error {
				if healed.Load() {
					return record(ctx, tx, "charge", e.N)
				}
				if watching.Load() {
					defer probing.Add(-1)
					assert.EqualValues(s, 1, probing.Add(1), "one probe at a time")
					probes <- e.N
				}
				return errDown
			})
			s.Start(r)
			return r
		}
		r := boot()
		s.PublishAll(r, messages, nil)
		status := awaitHandler(s, r, "charge", "the open breaker", func(h admin.HandlerStatus) bool { return h.Breaker != nil && h.Retries == 3 })
		assert.Equal(s, errDown.Error(), status.Breaker.Error)
		watching.Store(true)
		boot()
		assert.Contains(s, testenv.Receive(s, alerts).Summary, errDown.Error())
		assert.EqualValues(s, 1, scrape(s, r)["handler_breaker_open charge"])

		first, second, third := testenv.Receive(s, probes), testenv.Receive(s, probes), testenv.Receive(s, probes)
		assert.Len(s, map[int]bool{first: true, second: true, third: true}, 3, "each probe is another message")

		// Only the three that opened it have used an attempt, and they wait an hour for the next.
		healed.Store(true)
		awaitHandler(s, r, "charge", "the closed breaker", func(h admin.HandlerStatus) bool {
			return h.Breaker == nil && h.Retries == 3 && len(s.Effects("charge")) == messages-3
		})
	})
}

func TestRemovingABreakerClosesIt(t *testing.T) {
	s := onSQLite(t)
	s.Config.Handlers = map[string]router.HandlerConfig{"charge": {Breaker: router.BreakerConfig{Failures: 1, Probe: time.Hour}}}
	r := s.Router()
	s.Topic.HandleExternal(r, "charge", func(context.Context, event) error { return errDown })
	stop := s.Start(r)
	s.Publish(r, 1)
	awaitHandler(s, r, "charge", "the open breaker", func(h admin.HandlerStatus) bool { return h.Breaker != nil })
	stop()

	s.Config.Handlers = nil
	r = s.Router()
	s.Topic.Handle(r, "charge", recorder("charge"))
	s.Start(r)
	s.Expect("charge", 1)
	awaitHandler(s, r, "charge", "the closed breaker", func(h admin.HandlerStatus) bool { return h.Breaker == nil })
}

// closingBackend is a user's backend that ends its subscriptions when it loses its connection.
type closingBackend struct {
	backends.Backend
	mu   sync.Mutex
	down bool
	end  context.CancelFunc
}

func (b *closingBackend) Consume(ctx context.Context, sub backends.Subscription) (<-chan *message.Message, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down {
		return nil, errors.New("no route to the broker")
	}
	ctx, b.end = context.WithCancel(ctx)
	return b.Backend.Consume(ctx, sub)
}

func (b *closingBackend) setDown(down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down = down; down {
		b.end()
	}
}

// Promise: Trouble stays where it is.
func TestAHandlerSubscribesAgainWhenItsChannelCloses(t *testing.T) {
	s := onSQLite(t)
	inner, err := sqlbackend.New(t.Context(), s.Router().Store(), sqlbackend.Config{})
	require.NoError(t, err)
	backend := &closingBackend{Backend: inner}
	r := s.Router(router.WithBackend(backend))
	s.Topic.Handle(r, "ship", recorder("ship"))
	s.Start(r)

	backend.setDown(true)
	s.Publish(r, 1)
	awaitHandler(s, r, "ship", "the report", func(h admin.HandlerStatus) bool { return h.SubscribeError == "no route to the broker" })
	assert.EqualValues(t, 1, scrape(s, r)["handler_disconnected ship"])
	probe := httptest.NewRecorder()
	r.Readiness().ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, http.StatusServiceUnavailable, probe.Code)
	assert.Equal(t, "handler ship cannot subscribe to the transport\n", probe.Body.String())

	backend.setDown(false)
	s.Expect("ship", 1)
	awaitHandler(s, r, "ship", "the end of the report", func(h admin.HandlerStatus) bool { return h.SubscribeError == "" })
}
