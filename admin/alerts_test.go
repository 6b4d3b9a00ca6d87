package admin_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// pager keeps what a hook is told, as "+poison" for a beginning and "-poison" for an end.
type pager struct {
	mu    sync.Mutex
	heard []string
}

func (p *pager) hook(_ context.Context, alert admin.Alert) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = append(p.heard, map[bool]string{false: "+", true: "-"}[alert.Recovered]+string(alert.Kind))
	return nil
}

// await fails unless exactly these have been heard by the time that so many have.
func (p *pager) await(t *testing.T, want ...string) {
	t.Helper()
	var heard []string
	testenv.Eventually(t, fmt.Sprint(want), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		heard = slices.Clone(p.heard)
		return len(heard) >= len(want)
	})
	require.ElementsMatch(t, want, heard)
}

func watch(t *testing.T, a *admin.Admin, cfg admin.AlertConfig) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	cfg.Every = 100 * time.Millisecond
	var watching sync.WaitGroup
	watching.Go(func() { assert.NoError(t, a.Watch(ctx, cfg)) })
	stop = func() { cancel(); watching.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestAnIncidentIsAnnouncedOnceAcrossInstances(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		var p pager
		var degraded atomic.Bool
		for range 3 {
			watch(t, s.Router().Admin(), admin.AlertConfig{Hook: p.hook, Lag: time.Hour, Degraded: degraded.Load})
		}
		s.Config.Prepared = router.PreparedConfig{FirstCheck: time.Millisecond, Checks: 1}
		s.start()
		degraded.Store(true)
		for i := range 10 {
			s.publish(fmt.Sprint(i), "hopeless")
		}
		require.NoError(t, s.r.Outbox().Publish("nobody", outbox.NewMessage(nil), outbox.NewMessage(nil)))
		must(s.topic.Prepare(ctx, s.Router(), nil, outbox.ID("half")))(t)
		begun := []string{"+poison", "+unroutable", "+unresolved", "+degraded"}
		p.await(t, begun...)

		s.awaitPoison(10)
		must(s.Discard(ctx, admin.Selection{All: true}, admin.Bulk{}))(t)
		require.NoError(t, s.Settle(ctx, "", "half", outbox.Rollback))
		degraded.Store(false)
		r := s.Router()
		router.NewTopic[[]byte]("nobody").HandleExternal(r, "somebody", s.book)
		s.Start(r)
		ended := slices.Concat(begun, []string{"-poison", "-unroutable", "-unresolved", "-degraded"})
		p.await(t, ended...)

		s.publish("again", "hopeless")
		p.await(t, append(ended, "+poison")...)
	})
}

// silentTransport holds each question about its backlog until the asker gives up.
type silentTransport struct {
	backends.Backend
	backends.Manager
	askers chan int // how many others were still waiting

	mu      sync.Mutex
	waiting int
}

func (b *silentTransport) Backlog(ctx context.Context, _ backends.Subscription) (int64, error) {
	b.mu.Lock()
	b.askers <- b.waiting
	b.waiting++
	b.mu.Unlock()
	<-ctx.Done()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting--
	return 0, ctx.Err()
}

// A check that was overtaken would announce again what the later one had ended.
func TestASlowCheckIsNotOvertaken(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.start()()
		s.Stored().SetTransport("custom")
		transport := &silentTransport{askers: make(chan int, 100)}
		a := must(admin.New(t.Context(), s.r.Store(), admin.Config{Service: s.Config.Service, Backend: transport}))(t)
		for range 2 {
			watch(t, a, admin.AlertConfig{Hook: new(pager).hook})
		}
		for range 2 {
			require.Zero(t, testenv.Receive(t, transport.askers))
		}
	})
}

func TestPoisonAfterALullIsANewIncident(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var p pager
		s.bury("old", "bug")
		s.Stored().AgePoison(2 * time.Hour)
		watch(t, s.Admin, admin.AlertConfig{Hook: p.hook})
		p.await(t, "+poison")
		s.bury("new", "another bug")
		p.await(t, "+poison", "+poison")
		s.bury("newer", "another bug")
		must(s.Discard(t.Context(), admin.Selection{Filter: poison.Filter{Handler: "books"}}, admin.Bulk{}))(t)
		p.await(t, "+poison", "+poison", "-poison")
	})
}

func TestLagIsAnnouncedWhereverMessagesWait(t *testing.T) {
	eachTransport(t, func(t *testing.T, s *shop) {
		s.start()()
		stop := s.Start(s.Router())
		s.publish("1", "fine")
		s.awaitSent()
		stop()
		var p pager
		onlyLag := func(ctx context.Context, alert admin.Alert) error {
			if alert.Kind == admin.AlertNoInstance { // the test stops its instances to cause the lag
				return nil
			}
			return p.hook(ctx, alert)
		}
		watch(t, s.Admin, admin.AlertConfig{Hook: onlyLag, Lag: 200 * time.Millisecond})
		p.await(t, "+lag")
		stop = s.start()
		p.await(t, "+lag", "-lag")
		stop()
		s.publish("2", "fine") // stays in the outbox
		p.await(t, "+lag", "-lag", "+lag")
	})
}
