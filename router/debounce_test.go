package router_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestADebouncedBurstRunsOnce(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, hourly := s.Router(), outbox.Debounce("product-7", time.Hour)
		s.Topic.Handle(r, "index", recorder("index"), router.Ordered())
		s.Publish(r, 1, hourly, outbox.ID("replaced"))
		route, err := s.Topic.Send(s.Context(), r, event{N: 2}, hourly)
		require.NoError(s, err)
		require.Equal(s, middleware.ViaOutbox, route)
		require.Contains(s, s.AwaitState(r, "replaced", admin.Scheduled).Note, "debounced")

		advance(r, 61*time.Minute)
		s.Publish(r, 3, hourly)
		s.Publish(r, 4, hourly, outbox.ID("latest"))
		advance(r, 61*time.Minute)
		s.Start(r)
		s.Expect("index", 2, 4)
		s.AwaitState(r, "latest", admin.Consumed)
		_, err = r.Admin().Trace(s.Context(), "replaced")
		require.ErrorIs(s, err, admin.ErrNotFound)
		require.ErrorContains(s, err, "replaced it by a debounce")
	})
}

func TestDebounceOfASealedTopicOnTheHarnessClock(t *testing.T) {
	t.Parallel()
	h, changed := routertest.New(t, router.Config{}), router.NewTopic[int]("changed").Sealed()
	for n := range 7 { // one every 20 seconds
		_, err := changed.Send(t.Context(), h.Router, n, outbox.Debounce("product-7", 50*time.Second))
		require.NoError(t, err)
		h.Advance(20 * time.Second)
	}
	require.Equal(t, []int{2, 5}, routertest.Published(h, changed))
	h.Advance(29 * time.Second)
	require.Equal(t, []int{2, 5}, routertest.Published(h, changed))
	h.Advance(time.Second)
	require.Equal(t, []int{2, 5, 6}, routertest.Published(h, changed))
}
