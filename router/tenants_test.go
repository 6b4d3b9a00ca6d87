package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func ofTenant(name string) func(int) []outbox.Option {
	return func(int) []outbox.Option { return []outbox.Option{outbox.Tenant(name)} }
}

// A turnstile is an external handler whose calls each wait until the test lets one through.
type turnstile struct {
	entered chan router.Info
	leave   chan struct{}
}

func newTurnstile() turnstile {
	return turnstile{entered: make(chan router.Info, 10_000), leave: make(chan struct{})}
}

func (g turnstile) handle(ctx context.Context, _ testshop.Event) error {
	g.entered <- router.Message(ctx)
	select {
	case <-g.leave:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Promise: Tenants and limits.
func TestOneTenantsBacklogDoesNotHoldUpAnother(t *testing.T) {
	for _, c := range []struct {
		name, noisy, quiet string
		ordered            bool
	}{{"tenants", "acme", "bob", false}, {"ordered", "acme", "bob", true}, {"the quiet one has no tenant", "acme", "", false}, {"the noisy one has no tenant", "", "bob", false}} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(s *shop) {
				const backlog, workers = 150, 2
				// The backlog is more than the handler would store or prefetch for any other reason.
				s.Config.Handlers = map[string]router.HandlerConfig{"work": {Concurrency: workers, MaxStored: 20}}
				r, gate := s.Router(), newTurnstile()
				var opts []router.HandlerOption
				if c.ordered {
					opts = append(opts, router.Ordered())
				}
				s.Topic.HandleExternal(r, "work", gate.handle, opts...)
				s.Start(r)
				open := sync.OnceFunc(func() { close(gate.leave) })
				defer open()

				s.Publish(r, 0, outbox.Tenant("first"), outbox.Key("first")) // a broker shows no tenant that is behind other messages
				testenv.Receive(s, gate.entered)
				s.PublishAll(r, backlog, func(n int) []outbox.Option { return []outbox.Option{outbox.Tenant(c.noisy), outbox.Key(fmt.Sprint(n))} })
				testenv.Receive(s, gate.entered)
				testenv.Eventually(s, "the backlog to be stored", func() bool { return s.Stored().Queued().AtHandlers().Count() >= backlog-1 })
				s.Publish(r, 0, outbox.Tenant(c.quiet), outbox.Key("quiet"), outbox.ID("quiet"))
				s.Stored().Queued().AtHandlers().WithID("quiet").Await(1)

				ahead := 0
				for ; ; ahead++ {
					gate.leave <- struct{}{}
					if info := testenv.Receive(s, gate.entered); info.ID == "quiet" {
						assert.Equal(s, c.quiet, info.Tenant)
						break
					}
				}
				assert.LessOrEqual(s, ahead, 16*workers, "at most a few claims")
				open()
				awaitHandled(s, backlog+2)
			})
		})
	}
}

// Promise: Tenants and limits.
func TestKeyOrderGoesBeforeFairness(t *testing.T) {
	everywhere(t, func(s *shop) {
		const messages, keys = 240, 4
		s.Config.Handlers = map[string]router.HandlerConfig{"work": {Concurrency: 3, PerTenant: router.TenantConfig{MaxRunning: 2}}}
		var mu sync.Mutex
		var order [keys][]int
		var r *router.Router
		for range 2 {
			r = s.Router()
			s.Topic.HandleExternal(r, "work", func(ctx context.Context, e testshop.Event) error {
				if e.N%17 == 0 && router.Message(ctx).Attempt == 1 {
					return errors.New("once")
				}
				mu.Lock()
				defer mu.Unlock()
				order[e.N%keys] = append(order[e.N%keys], e.N)
				return nil
			}, router.Ordered())
			s.Start(r)
		}
		s.PublishAll(r, messages, func(n int) []outbox.Option {
			return []outbox.Option{outbox.Key(fmt.Sprint(n % keys)), outbox.Tenant([]string{"a", "b", ""}[n/7%3])}
		})
		awaitHandled(s, messages)
		mu.Lock()
		defer mu.Unlock()
		for _, got := range order {
			assert.Len(s, got, messages/keys)
			assert.True(s, slices.IsSorted(got), got)
		}
	})
}

func TestWhatAHandlerPublishesKeepsItsTenant(t *testing.T) {
	s := onSQLite(t)
	r, gate := s.Router(), newTurnstile()
	close(gate.leave)
	next := router.NewTopic[testshop.Event]("next")
	s.Topic.Handle(r, "first", func(ctx context.Context, tx *sql.Tx, e testshop.Event) error {
		return errors.Join(next.Publish(ctx, r, tx, e, outbox.ID("same")), next.Publish(ctx, r, tx, e, outbox.ID("none"), outbox.Tenant("")))
	})
	next.HandleExternal(r, "second", gate.handle)
	s.Start(r)
	s.Publish(r, 1, outbox.Tenant("acme"))
	for range 2 {
		info := testenv.Receive(s, gate.entered)
		assert.Equal(t, map[string]string{"same": "acme"}[info.ID], info.Tenant)
	}
}

// Promise: Tenants and limits.
func TestMaxRunningHoldsOverAllInstances(t *testing.T) {
	for name, cfg := range map[string]router.HandlerConfig{
		"handler": {MaxRunning: 3},
		"tenant":  {PerTenant: router.TenantConfig{MaxRunning: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(s *shop) {
				const messages = 60
				cfg := cfg
				cfg.Concurrency = 2 // so that it takes two instances to reach the limit, and three could pass it
				s.Config.Handlers = map[string]router.HandlerConfig{"work": cfg}
				var running, most, calls, moved atomic.Int32
				var r *router.Router
				gate := newTurnstile()
				for range 3 {
					r = s.Router()
					s.Topic.HandleExternal(r, "work", func(ctx context.Context, e testshop.Event) error {
						calls.Add(1)
						if now := running.Add(1); now > 3 {
							most.Store(now)
						}
						defer running.Add(-1)
						err := gate.handle(ctx, e)
						if wasMoved(s, err) {
							calls.Add(-1)
							moved.Add(1)
						}
						return err
					})
					s.Start(r)
				}
				open := sync.OnceFunc(func() { close(gate.leave) })
				defer open()
				s.PublishAll(r, messages, func(n int) []outbox.Option { // with no keys, one instance's partition could get them all
					return []outbox.Option{outbox.Key(fmt.Sprint(n)), outbox.Tenant(map[string]string{"tenant": "acme"}[name])}
				})
				for range 3 {
					testenv.Receive(s, gate.entered)
				}
				if name == "tenant" {
					s.Publish(r, 0, outbox.Tenant("bob"), outbox.ID("bob"))
					running.Add(-1) // it does not count against acme
					for testenv.Receive(s, gate.entered).ID != "bob" {
						require.GreaterOrEqual(s, moved.Add(-1), int32(0), "only a call that was moved leaves its place to another of acme's")
					}
					calls.Add(-1)
				}
				open()
				testenv.Eventually(s, "all calls", func() bool { return calls.Load() >= messages })
				s.Stored().Queued().Await(0)
				assert.Zero(s, most.Load())
				assert.EqualValues(s, messages, calls.Load(), "no message ran in vain")
			})
		})
	}
}

// Promise: Tenants and limits.
func TestADeadInstancesShareComesBack(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		s := newShop(t, database, "sql")
		s.Config.Handlers = map[string]router.HandlerConfig{"work": {MaxRunning: 2}}
		r := s.Router()
		s.Topic.Handle(r, "work", recorder("work"))
		s.Start(r)
		s.Stored().ShareForADeadInstance(s.Config.Service, "work", 2, time.Hour)
		s.PublishAll(r, 5, nil)
		s.Stored().Queued().AtHandlers().Await(5)
		s.Stored().ShareForADeadInstance(s.Config.Service, "work", 2, time.Second)
		assert.Empty(s, s.Effects("work"))
		assert.Zero(s, s.Stored().Queued().EverClaimed().Count())
		s.Expect("work", upTo(5)...)
	})
}

// Promise: Tenants and limits.
func TestATenantOverItsRateIsNotClaimedAndOthersGoOn(t *testing.T) {
	everywhere(t, func(s *shop) {
		const backlog = 50
		s.Config.Handlers = map[string]router.HandlerConfig{"work": {PerTenant: router.TenantConfig{Rate: 1.0 / 3600}}}
		var r *router.Router
		for range 2 {
			r = s.Router()
			s.Topic.Handle(r, "work", recorder("work"))
			s.Start(r)
		}
		s.PublishAll(r, backlog, ofTenant("acme"))
		awaitHandled(s, 1)
		s.PublishAll(r, 30, func(n int) []outbox.Option { return []outbox.Option{outbox.Tenant(fmt.Sprint("small-", n))} })
		awaitHandled(s, 31)
		s.Stored().Queued().AtHandlers().NeverClaimed().Await(backlog - 1)
		assert.Len(s, s.Effects("work"), 31)
	})
}
