package queue_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// inSeries returns a consumer whose series never run out of time.
func inSeries(in *teststore.Instance, cfg queue.Config) *queue.Consumer {
	cfg.Series, cfg.History = true, "shop"
	c := in.Consume(cfg)
	c.SetSeriesTime(time.Hour)
	return c
}

func enqueueKey(in *teststore.Instance, key string, ids ...string) {
	for _, id := range ids {
		in.Enqueue(job(id, key))
	}
}

// goOn finishes d, and returns the next row of its series, which must have that id.
func goOn(t *testing.T, c *queue.Consumer, d *queue.Delivery, id string) *queue.Delivery {
	t.Helper()
	require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{d}))
	next := d.Next()
	require.NotNil(t, next, "nothing follows %s", d.Message.UUID)
	require.Equal(t, id, next.Message.UUID)
	return next
}

func TestASeriesHasOneLeaseAndOneFinish(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b", "c")
		c := inSeries(in, ordered)
		last := goOn(t, c, goOn(t, c, claim(t, c, "a")[0], "b"), "c")
		require.Equal(t, 1, in.Stored().Queued().EverClaimed().Count())
		require.Empty(t, in.Stored().Sent().IDs())
		claim(t, in.Consume(ordered))

		enqueueKey(in, "k", "d")
		require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{last}))
		require.Equal(t, []string{"a", "b", "c"}, in.Stored().Sent().IDs())
		claim(t, c, "d")
	})
}

func TestAFailureGivesBackTheRestOfItsSeries(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b", "c", "d")
		c := inSeries(in, ordered)
		failing := goOn(t, c, claim(t, c, "a")[0], "b")
		early := failing.Next() // as under group commit
		require.NoError(t, c.Postpone(t.Context(), tables.Postponement{After: time.Minute}, failing))
		require.True(t, early.Dropped())
		early.Ack()
		require.Equal(t, []string{"a"}, in.Stored().Sent().IDs())
		claim(t, c)

		in.DB.Advance(time.Hour)
		again := claim(t, c, "b")
		require.Empty(t, again[0].Followers(), "it may fail again")
		require.NoError(t, c.Finish(t.Context(), again))
		require.True(t, claim(t, c, "c")[0].First)
	})
}

func TestALostAnswerDoesNotLoseTheLeaseOfASeries(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b")
		c := inSeries(in, ordered)
		failing := goOn(t, c, claim(t, c, "a")[0], "b")
		require.NoError(t, failing.PassLeaseUnseen(t.Context()))
		require.NoError(t, c.Release(t.Context(), failing))
		claim(t, c, "b")
	})
}

func TestASlowFollowerShowsAsTheRunningRow(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "slow", "c")
		c := inSeries(in, ordered)
		slow := goOn(t, c, claim(t, c, "a")[0], "slow")
		slow.TakeTooLong()
		require.Equal(t, 1, in.Stored().Queued().Delivery(slow.ID).Claimed().Count())
		require.Equal(t, []string{"a"}, in.Stored().Sent().IDs())
		require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{slow}))
		claim(t, in.Consume(ordered), "c")
	})
}

func TestASeriesEndsWhenItsTimeIsUp(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b")
		cfg := ordered
		cfg.Series = true
		c := in.Consume(cfg)
		holder := claim(t, c, "a")[0]
		testenv.Eventually(t, "the followers to be given back", func() bool { return len(holder.Followers()) == 0 })
		require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{holder}))
		claim(t, in.Consume(ordered), "b")
	})
}

func TestAnOverdueFollowerKeepsItsKey(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "hung", "c")
		c := inSeries(in, ordered)
		hung := goOn(t, c, claim(t, c, "a")[0], "hung")
		require.NoError(t, queue.Within(queue.With(t.Context(), hung), time.Millisecond, func(context.Context) error {
			in.Stored().Queued().Delivery(hung.ID).WaitingFor("overdue").Claimed().Await(1)
			return nil
		}))
		claim(t, in.Consume(ordered))
		require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{hung}))
		claim(t, c, "c")
	})
}

// Promise: Only the message's own failures count.
func TestAFollowerThatKillsItsProcessIsTheOneCondemned(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b", "killer", "d")
		deaths := 0
		// live is one process. It reports whether it met a row that was condemned.
		live := func() bool {
			in.DB.Advance(lease + time.Minute)
			c := inSeries(in, ordered)
			for d := in.Next(c, 1)[0]; ; {
				if d.Message.UUID == "killer" {
					return run(t, d, func() { deaths++; runtime.Goexit() }) != nil
				}
				require.NoError(t, run(t, d, func() {}))
				require.NoError(t, c.Finish(t.Context(), []*queue.Delivery{d}))
				if d = d.Next(); d == nil {
					d = in.Next(c, 1)[0]
				}
			}
		}
		for !live() {
			require.LessOrEqual(t, deaths, 5)
		}
		require.Equal(t, 5, deaths, "as many as without a series")
		require.Equal(t, []string{"a", "b"}, in.Stored().Sent().IDs())
		require.Equal(t, 1, in.Stored().Queued().Crashed().Count())
	})
}

func TestCloseStoresWhatASeriesHasDone(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b", "c", "d")
		enqueueKey(in, "other", "x", "y")
		c := inSeries(in, ordered)
		goOn(t, c, goOn(t, c, claim(t, c, "a", "x")[0], "b"), "c")
		c.Close()
		require.Equal(t, []string{"a", "b"}, in.Stored().Sent().IDs())
		claim(t, in.Consume(ordered), "c", "x")
	})
}

// Promise: Trouble stays where it is.
func TestALongSeriesLeavesRoomForOtherKeys(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		large := func(id, key string) tables.Row {
			row := job(id, key)
			row.Message.Payload = make([]byte, 1000)
			return row
		}
		for i := range 20 {
			in.Enqueue(large(strconv.Itoa(i), "hot"))
		}
		cfg := ordered
		cfg.Limit, cfg.Bytes = 2, 10_000
		c := inSeries(in, cfg)
		require.NotEmpty(t, in.Next(c, 1)[0].Followers())
		in.Enqueue(large("other", "other"))
		require.Equal(t, []string{"other"}, teststore.IDs(in.Next(c, 1)))
	})
}

func TestAFollowerThatHasTheLeaseIsTakenOver(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "slow", "c")
		c := inSeries(in, ordered)
		goOn(t, c, claim(t, c, "a")[0], "slow").TakeTooLong()
		in.DB.Advance(2 * lease) // its process has died
		claim(t, in.Consume(ordered), "slow")
	})
}
