package queue_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

// run runs a delivery. With runtime.Goexit for fn it never reports back, as in a process that dies.
func run(t *testing.T, in *teststore.Instance, d *queue.Delivery, fn func()) (err error) {
	var running sync.WaitGroup
	running.Go(func() { err = queue.Run(queue.With(t.Context(), d), in.DB, fn) })
	running.Wait()
	return err
}

func TestThreeLoneCrashesCondemnOnlyTheKiller(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(job("innocent", ""), job("killer", ""))
		for life := range 4 { // the first death has no suspects yet
			rows := takeOver(t, in, "innocent", "killer")
			require.NoError(t, run(t, in, rows[0], func() {}))
			require.NoError(t, run(t, in, rows[1], func() {}), "an attempt that it survives clears nothing")
			require.NoError(t, run(t, in, rows[1], runtime.Goexit))
			require.Equal(t, 1, in.Count("millrace_queue WHERE crashes = $1 AND id = $2", life, rows[1].ID))
		}
		rows := takeOver(t, in, "innocent", "killer")
		require.NoError(t, run(t, in, rows[0], func() {}))
		require.ErrorIs(t, run(t, in, rows[1], func() { t.Error("it ran a fifth time") }), queue.ErrCrashed)
	})
}

func TestSuspectRunsAlone(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(job("suspect", ""))
		takeOver(t, in, "suspect")
		suspect := queue.With(t.Context(), takeOver(t, in, "suspect")[0])
		keptOut := func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			assert.ErrorIs(t, queue.Run(ctx, in.DB, func() { t.Error("it ran beside another") }), context.DeadlineExceeded)
		}
		require.NoError(t, queue.Run(t.Context(), in.DB, func() {
			assert.NoError(t, queue.Run(t.Context(), in.DB, func() {}), "ordinary runs share the process")
			keptOut(suspect)
		}))
		require.NoError(t, queue.Run(suspect, in.DB, func() { keptOut(t.Context()) }))
		require.Zero(t, in.Count("millrace_queue WHERE crashes > 0"))
	})
}

func TestStopDuringALoneRunIsNoCrash(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(job("suspect", ""))
		takeOver(t, in, "suspect")
		ctx, stop := context.WithCancel(queue.With(t.Context(), takeOver(t, in, "suspect")[0]))
		require.NoError(t, queue.Run(ctx, in.DB, stop))
		testenv.Receive(t, ctx.Done())
		require.Zero(t, in.Count("millrace_queue WHERE crashes > 0"))
	})
}
