package queue_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// moving returns a consumer that copies rows to the queue "next", up to the first named "trouble". Then its mover returns result.
func moving(in *teststore.Instance, result error) *queue.Consumer {
	cfg := ordered
	cfg.Move = func(ctx context.Context, tx *sqldb.Tx, lists [][]*queue.Delivery) (done []int, err error) {
		for _, list := range lists {
			if i := slices.Index(teststore.IDs(list), "trouble"); i >= 0 {
				list = list[:i]
			}
			for _, d := range list {
				err = errors.Join(err, tables.Queue.Insert(ctx, tx, tables.NewRow("next", d.Topic, d.Message)))
			}
			done = append(done, len(list))
		}
		return done, errors.Join(err, result)
	}
	return inSeries(in, cfg)
}

func TestOnlyRowsThatCannotBeMovedAreLeased(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Enqueue(job("keyless", ""))
		enqueueKey(in, "k", "a", "b", "trouble", "d")
		c := moving(in, nil)
		leased := in.Next(c, 1)
		require.Equal(t, []string{"trouble"}, teststore.IDs(leased))
		require.Equal(t, []string{"keyless", "a", "b"}, in.Stored().Sent().IDs())
		require.Equal(t, 3, in.Stored().Queued().InQueue("next").Count())

		require.NoError(t, c.Finish(t.Context(), leased))
		claim(t, c)
		require.Equal(t, []string{"keyless", "a", "b", "trouble", "d"}, in.Stored().Sent().IDs())
		require.Zero(t, in.Stored().KeysInUse().Count())
	})
}

func TestAFailedMoveIsUndoneAndItsRowsAreLeased(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		enqueueKey(in, "k", "a", "b")
		require.Equal(t, []string{"a"}, teststore.IDs(in.Next(moving(in, errors.New("no space")), 1)))
		require.Equal(t, 2, in.Stored().Queued().Count())
		require.Empty(t, in.Stored().Sent().IDs())
	})
}

// A peer that saw the row and no holder would make it the holder after the move, and the key would wait for ever.
func TestARowIsMovedOnlyOnceItsHolderIsCommitted(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		cfg := ordered
		cfg.Move = func(_ context.Context, _ *sqldb.Tx, lists [][]*queue.Delivery) ([]int, error) {
			assert.Equal(t, 1, in.Stored().KeysInUse().HeldBy(lists[0][0].ID).Count(), "as another connection sees it")
			return []int{len(lists[0])}, nil
		}
		c := inSeries(in, cfg)
		in.Go(func(ctx context.Context) error { c.Work(ctx, ctx, nil); return nil })
		enqueueKey(in, "k", "a", "b")
		in.Stored().Sent().Await(2)
	})
}

// Promise: Order per key, on request.
func TestInstancesMoveKeysInOrder(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		const keys, each = 3, 60
		var peers []*teststore.Instance
		for range 3 {
			peer := in.Peer()
			c := moving(peer, nil)
			in.Go(func(ctx context.Context) error { c.Work(ctx, ctx, nil); return nil })
			peers = append(peers, peer)
		}
		for i := range keys * each {
			peers[i%len(peers)].Enqueue(job(strconv.Itoa(i), strconv.Itoa(i/2%keys)))
		}
		in.Stored().Sent().Await(keys * each)
		require.Zero(t, in.Stored().KeysInUse().Count())
		for key := range keys {
			var ids []int
			for _, id := range in.Stored().Queued().WithKey(strconv.Itoa(key)).IDs() {
				n, err := strconv.Atoi(id)
				require.NoError(t, err)
				ids = append(ids, n)
			}
			require.Len(t, ids, each)
			require.IsIncreasing(t, ids)
		}
	})
}
