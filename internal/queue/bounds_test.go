package queue_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// requireIdle requires that the consumer claims nothing when it is told to look.
func requireIdle(t *testing.T, in *teststore.Instance, c *queue.Consumer) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	in.DB.Wake(jobs)
	claimed, _ := c.Next(ctx)
	require.Empty(t, teststore.IDs(claimed))
}

// Promise: Any number of instances.
func TestUnsettledRowsAreBounded(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		for i, size := range []int{600, 600, 5000, 0, 0, 0, 0} {
			row := job(strconv.Itoa(i), "")
			row.Message.Payload = make([]byte, size)
			in.Enqueue(row)
		}
		c := in.Consume(queue.Config{Queue: jobs, Limit: 3, Bytes: 1000})
		for _, want := range [][]string{{"0", "1"}, {"2"}, {"3", "4", "5"}, {"6"}} {
			claimed := in.Next(c, 1)
			require.Equal(t, want, teststore.IDs(claimed))
			requireIdle(t, in, c)
			require.NoError(t, c.Finish(t.Context(), claimed))
		}
	})
}

func TestPauseStopsEveryInstance(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		operator := in.Peer()
		setPaused := func(paused bool) (changed bool) {
			require.NoError(t, operator.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) (err error) {
				changed, err = tables.Pauses.Set(ctx, tx.Querier, jobs, paused)
				return err
			}))
			return changed
		}
		running := in.Consume(ordered)
		testenv.Eventually(t, "the first poll", func() bool { return !running.Paused() })
		require.True(t, setPaused(true))
		require.False(t, setPaused(true))
		testenv.Eventually(t, "the pause", running.Paused)

		in.Enqueue(job("a", ""))
		requireIdle(t, in, running)
		requireIdle(t, in, in.Consume(ordered)) // one that starts during the pause
		require.True(t, setPaused(false))
		require.Equal(t, []string{"a"}, teststore.IDs(in.Next(running, 1)))
	})
}
