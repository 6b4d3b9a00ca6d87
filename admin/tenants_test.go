package admin_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// awaitTenants waits until the handler's tenants read as wanted, each as "name count limit".
func (s *shop) awaitTenants(handler string, want ...string) (h admin.HandlerStatus) {
	s.Helper()
	testenv.Eventually(s.T, fmt.Sprintf("%q at %s", want, handler), func() bool {
		all := s.status().Handlers
		h = all[slices.IndexFunc(all, func(h admin.HandlerStatus) bool { return h.Handler == handler })]
		return slices.EqualFunc(h.Tenants, want, func(b admin.TenantBacklog, line string) bool {
			return line == fmt.Sprint(b.Tenant, " ", b.Waiting, " ", b.HeldBy)
		})
	})
	return h
}

func (s *shop) publishFor(tenant string, n int) {
	for i := range n {
		s.publish(fmt.Sprint(tenant, "-", i), "fine", outbox.Tenant(tenant))
	}
}

func TestStatusShowsTheLargestTenants(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.start()()
		require.NoError(t, s.Pause(t.Context(), "books"))
		s.start()
		s.publishFor("", 4)
		assert.Empty(t, s.await("a backlog", func(h admin.HandlerStatus) bool { return h.Backlog == 4 }).Tenants)

		for tenant, n := range map[string]int{"4111111111111111": 6, "b": 5, "c": 3, "d": 2, "e": 1} {
			s.publishFor(tenant, n)
		}
		h := s.await("all", func(h admin.HandlerStatus) bool {
			return h.Backlog == 21 && len(h.Tenants) == 5 && h.Tenants[0].Waiting == 6
		})
		assert.NotContains(t, h.Tenants[0].Tenant, "4111111111111111")
		assert.False(t, h.Tenants[0].AtLeast)
		assert.WithinRange(t, h.Tenants[0].Since, h.Tenants[2].Since, s.status().At)
		s.awaitTenants("books", h.Tenants[0].Tenant+" 6 ", "b 5 ", " 4 ", "c 3 ", "d 2 ")

		require.NoError(t, s.Resume(t.Context(), "books"))
		s.awaitBooked(21)
		s.awaitTenants("books")
	})
}

func TestStatusNamesTheLimitThatHoldsMessages(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.Config.Alerts.Lag = time.Millisecond
		s.Config.Handlers = map[string]router.HandlerConfig{
			"whole": {Timeout: time.Hour, MaxRunning: 1},
			"each":  {Timeout: time.Hour, MaxRunning: 9, PerTenant: router.TenantConfig{MaxRunning: 2}},
			"rate":  {Timeout: time.Hour, PerTenant: router.TenantConfig{Rate: 1.0 / 3600}},
		}
		r, release := s.Router(), make(chan struct{})
		defer close(release)
		block := func(context.Context, []byte) error { <-release; return nil }
		for _, name := range []string{"whole", "each", "rate"} {
			s.topic.HandleExternal(r, name, block)
		}
		s.Start(r)

		s.publishFor("", 3)
		s.awaitTenants("whole", " 2 max_running 1")
		s.awaitTenants("each", " 1 per_tenant.max_running 2")
		s.awaitTenants("rate", " 2 per_tenant.rate 1/h")
		s.publishFor("acme", 5)
		s.awaitTenants("whole", "acme 5 max_running 1", " 2 max_running 1")
		s.awaitTenants("rate", "acme 4 per_tenant.rate 1/h", " 2 per_tenant.rate 1/h")
		h := s.awaitTenants("each", "acme 3 per_tenant.max_running 2", " 1 per_tenant.max_running 2")
		assert.Equal(t, []string{"max_running 9", "per_tenant.max_running 2"}, h.Limits)
		assert.Contains(t, fmt.Sprint(must(r.Admin().Status(t.Context()))(t).Concerns), `it is at its limit per_tenant.rate 1/h; tenant "acme" has the most waiting`)
	})
}

func TestStatusCountsATenantBehindAHeldKeyAndSaysWhatItHasNotRead(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{"books": {PerTenant: router.TenantConfig{Rate: 1.0 / 3600}}}
		stop := s.start(router.Ordered())
		s.publish("first", "hopeless", outbox.Key("k"), outbox.Tenant("acme"))
		s.awaitPoison(1)
		for i := range 3 {
			s.publish(fmt.Sprint(i), "fine", outbox.Key("k"), outbox.Tenant("other"))
		}
		s.await("three behind the key", func(h admin.HandlerStatus) bool { return h.Blocked == 3 })
		s.awaitTenants("books", "other 3 ")

		stop()
		for range 12 {
			s.Stored().Queued().Double()
		}
		h := s.awaitTenants("books", "other 10000 ")
		assert.True(t, h.Tenants[0].AtLeast)
	})
}
