package router_test

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// cronShop is a shop whose instances share a clock that stands still. Its schedule "clock" publishes each tick's minute since the start.
type cronShop struct {
	*shop
	now     time.Time
	routers []*router.Router
}

var cronStart = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

func minuteOf(tick time.Time) event { return event{N: int(tick.Sub(cronStart).Minutes())} }

func newCronShop(s *shop) *cronShop { return &cronShop{shop: s, now: cronStart} }

func (s *cronShop) Router() *router.Router {
	r := s.shop.Router()
	db := instance.Of(r.Store())
	db.Freeze()
	db.Advance(s.now.Sub(db.Local()))
	s.routers = append(s.routers, r)
	return r
}

func (s *cronShop) start(expression string, opts ...router.ScheduleOption) (stop func()) {
	r := s.Router()
	s.Topic.Schedule(r, "clock", expression, minuteOf, opts...)
	s.Topic.Handle(r, "book", recorder("book"))
	return s.Start(r)
}

// moveTo sets the clock to that many minutes after the start.
func (s *cronShop) moveTo(minute int) {
	to := cronStart.Add(time.Duration(minute) * time.Minute)
	for _, r := range s.routers {
		advance(r, to.Sub(s.now))
	}
	s.now = to
}

func (s *cronShop) admin() *admin.Admin { return s.routers[len(s.routers)-1].Admin() }

func (s *cronShop) await(what string, done func(admin.CronSchedule) bool) (found admin.CronSchedule) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		schedules, err := s.admin().CronSchedules(s.Context())
		require.NoError(s, err)
		found = schedules[0]
		return done(found)
	})
	return found
}

// expectTicks also counts the messages that were sent, because the inbox would hide a tick that was published twice.
func (s *cronShop) expectTicks(minutes ...int) {
	s.Helper()
	s.await("no tick is due", func(c admin.CronSchedule) bool { return c.NextTick.After(s.now) && c.FiredTick.IsZero() })
	s.Expect("book", minutes...)
	s.Stored().Queued().Await(0) // a broker can deliver a message before it is in the history
	require.Equal(s, len(minutes), s.Stored().Sent().Count())
}

// keepAlive gives the instances that have not stopped a heartbeat at the present time, as ten seconds of real time would.
func (s *cronShop) keepAlive() {
	s.Stored().BeatAt(cronStart.AddDate(3, 0, 0))
}

// Promise: Schedules.
func TestEachTickIsPublishedOnceOverAllInstances(t *testing.T) {
	everywhere(t, func(shop *shop) {
		s := newCronShop(shop)
		stops := []func(){s.start("*/10 * * * *"), s.start("*/10 * * * *"), s.start("*/10 * * * *")}
		var want []int
		for i, stop := range stops {
			want = append(want, 10*i+10)
			s.moveTo(10*i + 10)
			s.expectTicks(want...)
			stop()
		}
		s.start("*/10 * * * *")
		s.moveTo(40)
		s.expectTicks(10, 20, 30, 40)
	})
}

// Promise: Schedules.
func TestCatchingUpAfterDowntime(t *testing.T) {
	for name, c := range map[string]struct {
		opts []router.ScheduleOption
		want []int
	}{
		"default":          {nil, []int{10, 20, 30, 40, 50}},
		"latest":           {[]router.ScheduleOption{router.CatchUpLatest()}, []int{40, 50}},
		"latest if recent": {[]router.ScheduleOption{router.CatchUpWithin(time.Hour)}, []int{40, 50}},
		"all":              {[]router.ScheduleOption{router.CatchUpAll()}, []int{10, 20, 30, 40, 50}},
		"all of recent":    {[]router.ScheduleOption{router.CatchUpAll(), router.CatchUpWithin(15 * time.Minute)}, []int{30, 40, 50}},
		"none":             {[]router.ScheduleOption{router.CatchUpWithin(time.Minute)}, []int{50}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCronShop(onSQLite(t))
			s.start("*/10 * * * *", c.opts...)()
			s.moveTo(45)
			assert.True(t, s.await("the row", func(admin.CronSchedule) bool { return true }).Overdue)
			s.start("*/10 * * * *", c.opts...)
			s.await("the catch-up", func(c admin.CronSchedule) bool { return !c.Overdue })
			s.moveTo(50)
			s.expectTicks(c.want...)
		})
	}
}

// Promise: Schedules.
func TestADeployAndARollbackLeaveNoStrayTick(t *testing.T) {
	const old, changed = "*/10 * * * *", "*/15 * * * *"
	s := newCronShop(onSQLite(t))
	started := func(expression string, instances int) (stop func()) {
		stop = s.start(expression)
		s.Stored().Heartbeats().Await(instances)
		s.keepAlive()
		return stop
	}
	stopOld := started(old, 1)
	stopChanged := started(changed, 2)
	assert.True(t, s.await("the old expression", func(c admin.CronSchedule) bool { return c.Expression == old }).Changing)
	s.moveTo(15)
	s.expectTicks(10)

	stopOld()
	assert.False(t, s.await("the changed expression", func(c admin.CronSchedule) bool { return c.Expression == changed }).Changing)
	s.moveTo(20)
	s.expectTicks(10)

	// The rollback misses a tick that both expressions have.
	stopChanged()
	s.moveTo(31)
	started(old, 3)
	s.expectTicks(10, 30)
	s.moveTo(45)
	s.expectTicks(10, 30, 40)
}

// Promise: Schedules.
func TestAFailingScheduleStopsNoOther(t *testing.T) {
	s := newCronShop(onSQLite(t))
	s.Config.Limits.Payload = 1 << 10
	r := s.Router()
	var mended atomic.Bool
	s.Topic.Handle(r, "book", recorder("book"))
	s.Topic.Schedule(r, "clock", "*/10 * * * *", func(tick time.Time) event {
		if !mended.Load() {
			panic("no calendar")
		}
		return minuteOf(tick)
	})
	s.Topic.Schedule(r, "exits", "@every 10m", func(time.Time) event { runtime.Goexit(); return event{} })
	s.Topic.Schedule(r, "hangs", "@every 10m", func(time.Time) event { <-t.Context().Done(); return event{} })
	router.NewTopic[[]byte]("large").Schedule(r, "large", "@every 10m", func(time.Time) []byte { return make([]byte, 2<<10) })
	router.NewTopic[float64]("odd").Schedule(r, "odd", "@every 10m", func(time.Time) float64 { return math.NaN() })
	s.Topic.Schedule(r, "sound", "@every 10m", func(time.Time) event { return event{N: -1} })
	stop := s.Start(r)
	s.moveTo(11)
	s.Expect("book", -1)

	var status admin.Status
	testenv.Eventually(t, "the errors", func() bool {
		var err error
		status, err = r.Admin().Status(t.Context())
		require.NoError(t, err)
		return status.Cron[0].Error != "" && status.Cron[1].Error != "" && status.Cron[3].Error != "" && status.Cron[4].Error != ""
	})
	for i, want := range []string{"tick 2100-01-01T00:10:00Z: panic: no calendar", "Goexit", "", "limits.payload", "encode a message of odd"} {
		assert.Contains(t, status.Cron[i].Error, want)
		assert.True(t, status.Cron[i].Overdue)
	}
	assert.False(t, status.Cron[5].Overdue)

	mended.Store(true)
	s.moveTo(12)
	s.expectTicks(-1, 10)
	s.await("the error has gone", func(c admin.CronSchedule) bool { return c.Error == "" })
	stop()
}

// Promise: Schedules.
func TestATickWhosePublishFailsIsNotLost(t *testing.T) {
	s := newCronShop(onSQLite(t))
	r := s.Router()
	var calls atomic.Int32
	s.Topic.Schedule(r, "clock", "*/10 * * * *", func(tick time.Time) event { calls.Add(1); return minuteOf(tick) })
	s.Topic.Handle(r, "book", recorder("book"))
	stop := s.Start(r)
	restore := s.Stored().Queued().RefuseNew("disk full")
	s.moveTo(10)
	testenv.Eventually(t, "a second try", func() bool { return calls.Load() > 1 })
	stop()
	restore()
	s.start("*/10 * * * *")
	s.expectTicks(10)
}

func TestOperatorsSteerASchedule(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		s, ctx := newCronShop(newShop(t, database, "sql")), t.Context()
		stop := s.start("*/10 * * * *", router.CatchUpLatest())
		a := s.admin()
		require.ErrorIs(t, a.PauseCron(ctx, "clok"), admin.ErrNotFound)
		require.ErrorIs(t, a.RemoveCron(ctx, "clock"), admin.ErrRefused)
		require.NoError(t, errors.Join(a.PauseCron(ctx, "clock"), a.PauseCron(ctx, "clock")))

		s.moveTo(25)
		_, err := a.FireCron(ctx, "clock", s.now.Add(5*time.Minute))
		require.ErrorContains(t, err, "in the future")
		id, err := a.FireCron(ctx, "clock", time.Time{})
		require.NoError(t, err)
		assert.Equal(t, s.Config.Service+"/clock@2100-01-01T00:25:00Z", id)
		s.Expect("book", 25)
		assert.False(t, s.await("the pause", func(c admin.CronSchedule) bool { return !c.PausedSince.IsZero() }).Overdue)
		require.NoError(t, a.ResumeCron(ctx, "clock"))
		s.expectTicks(20, 25)

		require.NoError(t, a.PauseCron(ctx, "clock"))
		s.moveTo(45)
		next, err := a.SkipCron(ctx, "clock")
		require.NoError(t, err)
		assert.Equal(t, 50, minuteOf(next).N)
		require.NoError(t, a.ResumeCron(ctx, "clock"))
		for _, minute := range []time.Duration{20, 30} { // the handler has had the first
			_, err = a.FireCron(ctx, "clock", cronStart.Add(minute*time.Minute))
			require.NoError(t, err)
			s.await("the fired tick", func(c admin.CronSchedule) bool { return c.FiredTick.IsZero() })
		}
		s.Expect("book", 20, 25, 30)

		stop()
		s.Start(s.Router()) // a version without the schedule
		s.await("nobody runs it", func(c admin.CronSchedule) bool { return c.Presence.State == admin.RunStopped })
		_, err = a.FireCron(ctx, "clock", time.Time{})
		require.ErrorContains(t, err, "no instance runs")
		require.NoError(t, a.RemoveCron(ctx, "clock"))
		left, err := a.CronSchedules(ctx)
		require.NoError(t, err)
		assert.Empty(t, left)

		actions, err := a.Audit(ctx, 0, 0)
		require.NoError(t, err)
		var done []string
		for _, action := range actions {
			done = append(done, action.Action)
		}
		assert.Equal(t, []string{"remove", "fire", "fire", "resume", "skip", "pause", "resume", "fire", "pause"}, done)
	})
}

func TestRunNamesEveryBadSchedule(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Schedule(r, "typo", "0 25 * * *", minuteOf)
	s.Topic.Schedule(r, "zone", "CRON_TZ=Asia/Nowhere 0 2 * * *", minuteOf)
	s.Topic.Schedule(r, "never", "0 0 30 2 *", minuteOf)
	s.Topic.Schedule(r, "never", "@daily", minuteOf)
	s.Topic.Schedule(r, "it's", "@daily", minuteOf)
	s.Topic.Schedule(r, "unclear", "0 0 */2 * MON", minuteOf)
	s.Topic.Schedule(r, "torn", "@daily", minuteOf, router.CatchUpAll(), router.CatchUpLatest())
	s.Topic.Schedule(r, "nil", "@daily", nil)
	s.Topic.Schedule(r, "strict", "@daily", minuteOf, router.CatchUpWithin(0))
	err := r.Run(testenv.Patience(t))
	for _, want := range []string{
		`schedule "typo": cron expression "0 25 * * *"`, "unknown time zone Asia/Nowhere", "never fires", "of that name already",
		`schedule name "it's"`, "value function is nil", "at least 1s", "keep one", `"0 0 */2 * and MON"`,
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestAScheduleRunsOnTheRealClock(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	keys := make(chan string, 100)
	s.Topic.Schedule(r, "pulse", "* * * * * *", minuteOf)
	s.Topic.Handle(r, "listen", func(ctx context.Context, _ *sql.Tx, _ event) error {
		keys <- router.Message(ctx).Key
		return nil
	})
	s.Start(r)
	assert.Equal(t, "pulse", testenv.Receive(t, keys))
}
