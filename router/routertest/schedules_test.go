package routertest_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestSchedulesTickOnTheHarnessClock(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	ticks := router.NewTopic[string]("ticks").Optional()
	// Berlin's clocks change on the last Sundays of March and October.
	ticks.Schedule(h.Router, "changes", "CRON_TZ=Europe/Berlin 30 2 * 3,10 SUN#L", func(tick time.Time) string { return tick.Format("Jan 15:04 -07") })
	start := h.Now()
	schedules := func() []admin.CronSchedule {
		h.RunUntilIdle()
		status, err := h.Router.Admin().Status(t.Context())
		require.NoError(t, err)
		assert.Equal(t, admin.RunRunning, status.Presence.State, "moving the clock must not make the instance look dead")
		return status.Cron
	}

	wait := schedules()[0].NextTick.Sub(start)
	h.Advance(wait - time.Microsecond)
	routertest.RequirePublished(h, ticks)
	h.Advance(time.Microsecond)
	require.Len(t, routertest.Published(h, ticks), 1)
	h.Advance(300 * 24 * time.Hour)
	routertest.RequirePublished(h, ticks, "Mar 03:00 +02", "Oct 02:30 +02")
	assert.Equal(t, wait+300*24*time.Hour, h.Now().Sub(start))
	assert.False(t, schedules()[0].Overdue)
}

func TestAnAmbiguousScheduleFailsTheTest(t *testing.T) {
	t.Parallel()
	assert.Contains(t, failureOf(func(t testing.TB) {
		h := routertest.New(t, router.Config{})
		router.NewTopic[string]("ticks").Schedule(h.Router, "monthly", "0 0 0 1-7 * SAT", func(time.Time) string { return "" })
		h.RunUntilIdle()
	}), `"0 0 0 1-7 * and SAT"`)
}
