package queue_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// takeOver claims as a new consumer would after the last one's death.
func takeOver(t *testing.T, in *teststore.Instance, ids ...string) []*queue.Delivery {
	t.Helper()
	in.DB.Advance(lease + time.Minute)
	return claim(t, in.Consume(ordered), ids...)
}

// suspects returns new rows whose lease has expired twice.
func suspects(t *testing.T, in *teststore.Instance, ids ...string) []*queue.Delivery {
	t.Helper()
	for _, id := range ids {
		in.Enqueue(job(id, ""))
	}
	takeOver(t, in, ids...)
	takeOver(t, in, ids...)
	return takeOver(t, in, ids...)
}

// run runs a delivery. With runtime.Goexit for fn it never reports back, as in a process that dies.
func run(t *testing.T, d *queue.Delivery, fn func()) (err error) {
	var running sync.WaitGroup
	running.Go(func() { err = queue.Run(queue.With(t.Context(), d), func() error { fn(); return nil }) })
	running.Wait()
	return err
}

// Promise: Only the message's own failures count.
func TestThreeCrashesCondemnOnlyTheKiller(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(job("innocent", ""), job("killer", ""))
		for _, crashes := range []int{0, 0, 1, 2, 3} { // the first two deaths have no suspects yet
			rows := takeOver(t, in, "innocent", "killer")
			require.NoError(t, run(t, rows[0], func() {}))
			require.NoError(t, run(t, rows[1], func() {}), "a try that it survives clears nothing")
			require.NoError(t, run(t, rows[1], runtime.Goexit))
			require.Equal(t, 1, in.Stored().Queued().Delivery(rows[1].ID).CrashedTimes(crashes).Count())
		}
		rows := takeOver(t, in, "innocent", "killer")
		require.NoError(t, run(t, rows[0], func() {}))
		require.ErrorIs(t, run(t, rows[1], func() { t.Error("it ran a sixth time") }), queue.ErrCrashed)
	})
}

// Promise: Trouble stays where it is.
func TestOneDeathSlowsNothing(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(job("a", ""), job("b", ""))
		takeOver(t, in, "a", "b")
		rows := takeOver(t, in, "a", "b")
		require.NoError(t, run(t, rows[0], func() {
			assert.NoError(t, run(t, rows[1], func() {}))
		}))
	})
}

func TestSuspectsRunOneAtATimeBesideOrdinaryWork(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		rows := suspects(t, in, "a", "b")
		require.NoError(t, run(t, rows[0], func() {
			assert.NoError(t, run(t, nil, func() {}))
			err := run(t, rows[1], func() { t.Error("it ran beside another suspect") })
			assert.Equal(t, fault.SuspectRunning, fault.ReasonOf(err))
			assert.NoError(t, rows[1].WaitOut(t.Context(), err, time.Hour))
		}))
		require.Zero(t, in.Stored().Queued().Crashed().Count())
		require.Equal(t, 1, in.Stored().Queued().WaitingFor("suspect").TakenOverTimes(2).Count(), "it stays a suspect while it waits")
	})
}

func TestAnOverdueSuspectLetsTheNextRun(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		rows := suspects(t, in, "hung", "next")
		require.NoError(t, run(t, rows[0], func() {
			assert.NoError(t, queue.Within(queue.With(t.Context(), rows[0]), time.Millisecond, func(context.Context) error {
				testenv.Eventually(t, "the next suspect's run", func() bool { return run(t, rows[1], func() {}) == nil })
				return nil
			}))
		}))
	})
}

func TestAStopOrALostLeaseIsNoCrash(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx, stop := context.WithCancel(queue.With(t.Context(), suspects(t, in, "suspect")[0]))
		require.NoError(t, queue.Run(ctx, func() error {
			takeOver(t, in, "suspect")
			stop()
			return nil
		}))
		require.Zero(t, in.Stored().Queued().Crashed().Count())
	})
}
