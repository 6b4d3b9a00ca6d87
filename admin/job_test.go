package admin_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

var all = admin.Selection{All: true}

func (s *shop) awaitJob(id int64, outcome string) (j admin.Job) {
	s.Helper()
	testenv.Eventually(s.T, outcome, func() bool { j = must(s.Job(s.Context(), id))(s.T); return j.Words() == outcome })
	return j
}

func (s *shop) buryMany(n int) {
	for i := range n {
		s.bury(fmt.Sprint("order-", i), "bug")
	}
}

func TestAJobEndsWithWhatBecameOfItsMessages(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.buggy.Store(true)
		for _, id := range []string{"fine", "hopeless", "flaky"} {
			s.bury(id, "bug")
		}
		require.NoError(t, s.r.Poison().Add(ctx, poison.Failure{Topic: s.topic.Name(), Message: outbox.NewMessage([]byte("fine")), Reason: poison.Unroutable}))
		var id int64
		must(s.Replay(ctx, all, admin.Bulk{Started: func(job int64) { id = job }}))(t)
		j := s.awaitJob(id, "0 handled, 0 failed again, 4 still waiting")
		assert.Equal(t, []any{admin.JobFinished, "ops", false, false}, []any{j.State, j.Actor, j.Final(), j.Succeeded()})

		s.start()
		j = s.awaitJob(id, "2 handled, 1 failed again, 1 still waiting (1 after a failed attempt)")
		require.Len(t, j.Failures, 1)
		second := must(s.Detail(ctx, j.Failures[0].Entry))(t)
		first := must(s.Detail(ctx, second.Replaces))(t)
		assert.Equal(t, []any{"hopeless", poison.Replayed, second.ID, id}, []any{first.MessageID, first.State, first.ReplacedBy, first.Job})

		again := detach(t, s.Replay, 0)
		require.NoError(t, s.RunJob(ctx, again.ID))
		j = s.awaitJob(again.ID, "0 handled, 1 failed again, 0 still waiting")
		assert.Equal(t, []bool{true, false}, []bool{j.Final(), j.Succeeded()})
		second = must(s.Detail(ctx, second.ID))(t)
		assert.Equal(t, []int64{first.ID, j.Failures[0].Entry}, []int64{second.Replaces, second.ReplacedBy})
		assert.Equal(t, second.ID, must(s.Detail(ctx, first.ID))(t).ReplacedBy)
	})
}

func TestAJobOfAHandlerWithoutAnInbox(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	s.bury("1", "bug")
	j := detach(t, s.Replay, 0)
	s.start(noInbox)
	assert.True(t, s.awaitJob(j.ID, "1 handled, 0 failed again, 0 still waiting").Succeeded())
}

func TestARouterTakesOverTheJobOfADeadProcess(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.buryMany(30)
		// The first process freezes after one batch, and wakes up when the job is over.
		frozen, wake, ended := make(chan int64, 1), make(chan struct{}), make(chan admin.Result, 1)
		go func() {
			result, err := s.As("ann").Replay(t.Context(), all, admin.Bulk{Rate: 100, Progress: func(r admin.Result) {
				if r.Done == 10 {
					frozen <- 1
					<-wake
				}
			}})
			assert.NoError(t, err)
			ended <- result
		}()
		id := testenv.Receive(t, frozen)
		require.NoError(t, s.RunJob(t.Context(), id))
		assert.Equal(t, 10, must(s.Job(t.Context(), id))(t).Done, "the lease has not ended")
		s.Stored().AgeJobLeases(time.Minute)
		assert.True(t, must(s.Job(t.Context(), id))(t).Unattended)

		s.start()
		assert.True(t, s.awaitJob(id, "30 handled, 0 failed again, 0 still waiting").Succeeded())
		close(wake)
		assert.Equal(t, []int{30, 30, 0}, counts(testenv.Receive(t, ended)))
		assert.Len(t, s.booked(), 30)
		assert.Equal(t, []string{"ann replay 30"}, s.audit())
	})
}

func TestAJobCanBeStoppedFromElsewhere(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.buryMany(5)
		result, err := s.Discard(ctx, all, admin.Bulk{Rate: 20, Progress: func(admin.Result) { _ = s.As("bo").StopJob(ctx, 1) }})
		require.ErrorContains(t, err, "bo has stopped job 1")
		assert.Equal(t, 2, result.Done)
		require.ErrorIs(t, s.StopJob(ctx, 1), admin.ErrRefused)
		require.ErrorIs(t, s.StopJob(ctx, 2), admin.ErrNotFound)
		require.NoError(t, s.RunJob(ctx, 1))

		jobs := must(s.Jobs(ctx, 0, 0))(t)
		require.Len(t, jobs, 1)
		assert.Equal(t, []any{admin.JobStopped, "2 discarded, 3 not reached", false}, []any{jobs[0].State, jobs[0].Words(), jobs[0].Succeeded()})
		assert.EqualValues(t, 3, s.status().Handlers[0].Poison)
		assert.Equal(t, []string{"ops discard 2", "bo stop_job 0"}, s.audit())

		running := detach(t, s.Discard, 0)
		s.Stored().AgeJobs(31 * day)
		s.clean(s.Config.Service, store.Retention{})
		jobs = must(s.Jobs(ctx, 0, 0))(t)
		require.Len(t, jobs, 1, "only a job that has ended expires")
		assert.Equal(t, running.ID, jobs[0].ID)
	})
}

func TestAnInterruptedReplayIsStoppedAndARunnerThatEndsHandsOver(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	s.buryMany(4)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.Replay(ctx, all, admin.Bulk{Rate: 1, Progress: func(admin.Result) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, admin.JobStopped, must(s.Job(t.Context(), 1))(t).State)

	j := detach(t, s.Discard, 0.001)
	stop := s.start()
	s.awaitJob(j.ID, "1 discarded, 2 not reached")
	stop()
	s.Stored().HurryJobs() // the long pause is over
	require.NoError(t, s.RunJob(t.Context(), j.ID))
	assert.True(t, must(s.Job(t.Context(), j.ID))(t).Succeeded())
	_, err = s.Discard(t.Context(), all, admin.Bulk{Detach: true})
	require.ErrorIs(t, err, admin.ErrRefused)
}

// noInbox is the option of a handler that records nothing in the database.
var noInbox = router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil })

// detach stores a job for all entries, and leaves it undone.
func detach(t *testing.T, resolve func(context.Context, admin.Selection, admin.Bulk) (admin.Result, error), rate float64) (j admin.Job) {
	j.Result = must(resolve(t.Context(), all, admin.Bulk{Rate: rate, Detach: true, Started: func(id int64) { j.ID = id }}))(t)
	return j
}
