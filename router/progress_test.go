package router_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// forLongRuns makes a run long after half a second, and lets it last.
func forLongRuns(s *shop, cfg router.HandlerConfig) {
	cfg.Timeout = time.Hour
	s.Config.Lease, s.Config.Handlers = 2*time.Second, map[string]router.HandlerConfig{"export": cfg}
}

// awaitRun waits until the only handler of a message shows its run.
func awaitRun(s *shop, r *router.Router, id string, wanted func(admin.Run) bool) admin.Outcome {
	s.Helper()
	var o admin.Outcome
	testenv.Eventually(s, "the run of "+id, func() bool {
		logs, err := r.Admin().Trace(s.Context(), id)
		require.NoError(s, err)
		if len(logs[0].Handlers) > 0 {
			o = logs[0].Handlers[0]
		}
		return o.Run != nil && (wanted == nil || wanted(*o.Run))
	})
	return o
}

// cancelRun waits for the result also on a machine that is too busy to give it at once.
func cancelRun(s *shop, r *router.Router, id string) {
	s.Helper()
	_, err := r.Admin().As("ops").CancelRun(s.Context(), "export", id)
	require.NoError(s, err)
	s.AwaitState(r, id, admin.Cancelled)
}

func oneKey(n int) []outbox.Option { return append(numberedID(n), outbox.Key("k")) }

// Promise: Long jobs.
func TestALongRunShowsItsProgressAndIsNotBehind(t *testing.T) {
	everywhere(t, func(s *shop) {
		forLongRuns(s, router.HandlerConfig{})
		r, reports := s.Router(), make(chan string)
		var runs atomic.Int64
		s.Topic.HandleExternal(r, "export", func(ctx context.Context, _ event) error {
			runs.Add(1)
			for done := 1; ; done++ {
				select {
				case note, more := <-reports:
					if !more {
						return nil
					}
					router.Progress(ctx, done, 4, note)
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		})
		s.Start(r)
		s.Publish(r, 0, numberedID(0)...)
		operator := s.Router() // it knows only what is stored
		assert.Equal(s, admin.Running, awaitRun(s, operator, "m0", nil).State, "with no report, its age is enough")

		reports <- "card 4111 1111 1111 1111 " + strings.Repeat("x", 1<<16)
		o := awaitRun(s, operator, "m0", func(r admin.Run) bool { return r.Done == 1 })
		assert.NotContains(s, o.Note, "4111 1111 1111 1111")
		assert.Less(s, len(o.Run.Note), 4<<10)
		reports <- "orders"
		assert.Equal(s, "2 of 4 (50%): orders", awaitRun(s, operator, "m0", func(r admin.Run) bool { return r.Done == 2 }).Note)

		advance(r, 10*time.Minute)
		advance(operator, 10*time.Minute)
		status := s.AwaitStatus(operator, "the next renewal", func(st admin.Status) bool { return len(st.Handlers[0].Runs) == 1 })
		h := status.Handlers[0]
		assert.Equal(s, []int64{1, 1}, []int64{h.Backlog, h.Running})
		assert.Zero(s, h.Lag())
		assert.Zero(s, h.OldestSeconds)
		assert.GreaterOrEqual(s, status.At.Sub(h.Runs[0].StartedAt), 10*time.Minute)
		for _, c := range status.Concerns {
			assert.NotEqual(s, string(admin.AlertLag), c.Kind, c.Text)
		}

		close(reports)
		assert.Nil(s, s.AwaitState(operator, "m0", admin.Consumed).Handlers[0].Run)
		s.Stored().Queued().AtHandlers().Await(0)
		assert.EqualValues(s, 1, runs.Load())
	})
}

func TestARunWithNoTimeoutIsBehindOnceItIsSilent(t *testing.T) {
	s := onSQLite(t)
	forLongRuns(s, router.HandlerConfig{})
	r := s.Router()
	s.Topic.HandleExternal(r, "export", func(ctx context.Context, _ event) error {
		<-ctx.Done()
		return ctx.Err()
	}, router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
		return []message.HandlerMiddleware{c.Poison, c.Retry}
	}))
	s.Start(r)
	s.Publish(r, 0, numberedID(0)...)
	awaitHandler(s, r, "export", "the run", func(h admin.HandlerStatus) bool { return h.Running == 1 })
	advance(r, 10*time.Minute)
	awaitHandler(s, r, "export", "the lag", func(h admin.HandlerStatus) bool { return h.Running == 1 && h.Lag() >= 10*time.Minute })

	// Its chain has no Dedup either, and a cancel still ends it for good.
	o, err := r.Admin().CancelRun(s.Context(), "export", "m0")
	require.NoError(t, err)
	assert.NotEqual(t, admin.Cancelled, o.State, "nothing records it")
	s.Stored().Queued().Await(0)
	assert.Zero(t, s.Stored().Poison().Count())
}

// Promise: Long jobs.
func TestACancelledRunHasNoEffectAndNeverRunsAgain(t *testing.T) {
	for name, opts := range map[string][]router.HandlerOption{
		"plain": nil, "ordered": {router.Ordered()}, "grouped": {router.GroupCommit(5)}, "ordered and grouped": {router.Ordered(), router.GroupCommit(5)},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(s *shop) {
				forLongRuns(s, router.HandlerConfig{})
				r, causes := s.Router(), make(chan error, 10)
				undo := s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
					return record(ctx, tx, "undo", e.N)
				})
				s.Topic.Handle(r, "export", func(ctx context.Context, tx *sql.Tx, e event) error {
					if err := record(ctx, tx, "export", e.N); err != nil || e.N != 0 {
						return err
					}
					router.Progress(ctx, 1, 2, "")
					<-ctx.Done()
					causes <- context.Cause(ctx)
					return middleware.Permanent(ctx.Err())
				}, append(opts, undo)...)
				s.Start(r)
				s.PublishAll(r, 4, oneKey)
				assert.True(s, awaitRun(s, r, "m0", func(r admin.Run) bool { return r.Done == 1 }).CanCancel)

				cancelRun(s, r, "m0")
				assert.ErrorIs(s, testenv.Receive(s, causes), router.ErrCancelled)
				s.Expect("export", 1, 2, 3)
				s.Publish(r, 0, oneKey(0)...)
				s.Publish(r, 4, oneKey(4)...)
				s.Expect("export", 1, 2, 3, 4)
				s.Stored().Queued().Await(0)
				cancelRun(s, r, "m0") // a second time changes nothing

				assert.Empty(s, causes, "it ran once")
				assert.Empty(s, s.Effects("undo"))
				assert.Zero(s, s.Stored().Poison().Count())
				log := s.AwaitState(r, "m0", admin.Cancelled)
				require.Len(s, log.Actions, 1)
				assert.Equal(s, []string{"ops", "cancel_run", "handler export"}, []string{log.Actions[0].Actor, log.Actions[0].Action, log.Actions[0].Target})
				assert.Empty(s, log.Handlers[0].Attempts)
			})
		})
	}
}

func TestARunInTheMiddleOfASeriesCanBeCancelled(t *testing.T) {
	everywhere(t, func(s *shop) {
		forLongRuns(s, router.HandlerConfig{})
		r, ran := s.Router(), make(chan int, 20)
		s.Topic.HandleExternal(r, "export", func(ctx context.Context, e event) error {
			if ran <- e.N; e.N == 3 {
				<-ctx.Done()
			}
			return ctx.Err()
		}, router.Ordered())
		s.Start(r)
		s.PublishAll(r, 6, oneKey)
		operator := s.Router()
		awaitRun(s, operator, "m3", nil)
		cancelRun(s, operator, "m3")
		for n := range 6 {
			assert.Equal(s, n, testenv.Receive(s, ran))
		}
		s.Stored().Queued().Await(0)
		assert.Empty(s, ran)
	})
}

// Promise: Long jobs.
func TestAHandlerThatIgnoresItsCancelKeepsItsKeyAndMayStillSucceed(t *testing.T) {
	everywhere(t, func(s *shop) {
		forLongRuns(s, router.HandlerConfig{Concurrency: 1})
		r, ran, release := s.Router(), make(chan int, 10), make(chan struct{})
		s.Topic.HandleExternal(r, "export", func(_ context.Context, e event) error {
			if ran <- e.N; e.N == 0 {
				select {
				case <-release:
				case <-s.Context().Done():
				}
			}
			return nil
		}, router.Ordered())
		s.Start(r)
		s.PublishAll(r, 2, oneKey)
		assert.Equal(s, 0, testenv.Receive(s, ran))
		s.Publish(r, 2, outbox.Key("other"))
		operator := s.Router()
		awaitRun(s, operator, "m0", nil)

		o, err := operator.Admin().CancelRun(s.Context(), "export", "m0")
		require.NoError(s, err)
		assert.Equal(s, admin.Running, o.State)
		assert.True(s, o.Cancelling)
		assert.Contains(s, o.Note, "has not returned yet")
		assert.Equal(s, 2, testenv.Receive(s, ran), "another key takes its slot")
		awaitHandler(s, r, "export", "the overdue run", func(h admin.HandlerStatus) bool { return h.Overdue == 1 })

		close(release)
		assert.Equal(s, 1, testenv.Receive(s, ran))
		_, err = operator.Admin().CancelRun(s.Context(), "export", "m0")
		require.ErrorIs(s, err, admin.ErrRefused)
		assert.ErrorContains(s, err, "too late: export has handled")
		s.AwaitState(r, "m0", admin.Consumed)
	})
}

// Promise: Long jobs.
func TestACancelOutlastsARetryAndADeadProcess(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry = router.RetryConfig{Attempts: 1, Later: []time.Duration{time.Hour}}
		var runs atomic.Int64
		start := func() func() {
			r := s.Router()
			s.Topic.Handle(r, "export", func(context.Context, *sql.Tx, event) error {
				runs.Add(1)
				return errors.New("not today")
			})
			return s.Start(r)
		}
		stop, operator := start(), s.Router()
		s.PublishAll(operator, 2, numberedID)
		s.Stored().Queued().WaitingFor("retry").Await(2)
		cancelRun(s, operator, "m0")
		stop()

		left := s.Stored().Queued().AtHandlers().WithID("m1")
		left.ClaimForADeadInstance()
		o, err := operator.Admin().CancelRun(s.Context(), "export", "m1")
		require.NoError(s, err)
		assert.Contains(s, o.Note, "an instance will record that")
		left.MakeDue()
		start()
		assert.Len(s, s.AwaitState(operator, "m1", admin.Cancelled).Handlers[0].Attempts, 1)
		s.Stored().Queued().AtHandlers().Await(0)
		assert.EqualValues(s, 2, runs.Load())
	})
}

func TestACancelNeedsNoneOfTheConnectionsThatLongRunsHave(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		if database.Driver == "sqlite" { // there the next run takes the only write lock
			return
		}
		s := newShop(t, database, "sql")
		forLongRuns(s, router.HandlerConfig{Concurrency: 3})
		s.Config.Database.MaxHandlerConnections, s.Config.Drain = 1, time.Millisecond
		r, ran := s.Router(), make(chan int, 10)
		s.Topic.Handle(r, "export", func(ctx context.Context, _ *sql.Tx, e event) error {
			ran <- e.N
			<-ctx.Done()
			return ctx.Err()
		})
		s.Start(r)
		s.PublishAll(r, 3, numberedID)
		assert.Equal(t, 0, testenv.Receive(t, ran))
		cancelRun(s, r, "m0")
		assert.Equal(t, 1, testenv.Receive(t, ran))
	})
}

func TestTheProgressOfAnAttemptEndsWithIt(t *testing.T) {
	s := onSQLite(t)
	forLongRuns(s, router.HandlerConfig{})
	r, fail := s.Router(), make(chan struct{})
	s.Topic.HandleExternal(r, "export", func(ctx context.Context, _ event) error {
		router.Progress(ctx, 7, 0, "")
		<-fail
		return middleware.NotNow(nil, time.Hour)
	})
	s.Start(r)
	s.Publish(r, 0, numberedID(0)...)
	assert.Equal(t, "7 done", awaitRun(s, s.Router(), "m0", nil).Note)
	close(fail)
	assert.Nil(t, s.AwaitState(r, "m0", admin.Postponed).Handlers[0].Run)
	assert.Zero(t, s.StatusOf(r).Handlers[0].Running)

	_, err := r.Admin().CancelRun(s.Context(), "export", "nobody")
	require.ErrorIs(t, err, admin.ErrNotFound)
	router.Progress(t.Context(), 1, 2, "outside a handler, it does nothing")
}
