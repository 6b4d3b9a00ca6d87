package queue_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// Promise: Order per key, on request.
func TestLostLeaseSettlesNothing(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx, cfg, ids := t.Context(), ordered, []string{"finish", "release", "postpone", "bury"}
		cfg.History = "shop"
		for _, id := range ids {
			in.Enqueue(job(id, id), job("behind "+id, id))
		}
		frozen, peer := in.Consume(cfg), in.Consume(cfg)
		stale := claim(t, frozen, ids...)
		claim(t, peer)
		in.DB.Advance(lease + time.Minute)
		fresh := claim(t, peer, ids...)

		require.NoError(t, frozen.Finish(ctx, stale[:1]))
		require.NoError(t, frozen.Release(ctx, stale[1]))
		require.NoError(t, frozen.Postpone(ctx, tables.Postponement{}, stale[2]))
		require.NoError(t, stale[3].MoveToPoison(ctx, true, func(context.Context, *sqldb.Tx, int64) (int64, error) {
			t.Error("a row that a peer holds was stored as poison")
			return 1, nil
		}))
		require.Equal(t, 4, in.Stored().Queued().Claimed().Count())
		require.Zero(t, in.Stored().Sent().Count())
		claim(t, frozen)

		require.NoError(t, peer.Finish(ctx, fresh))
		require.Equal(t, 4, in.Stored().Sent().Count())
		claim(t, frozen, "behind finish", "behind release", "behind postpone", "behind bury")
	})
}

func TestSettledDeliveryLeavesTheNextClaimAlone(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		c := in.Consume(ordered)
		in.Enqueue(job("a", ""))
		first := claim(t, c, "a")
		require.True(t, first[0].First)
		require.NoError(t, c.Release(t.Context(), first...))
		require.False(t, claim(t, c, "a")[0].First)
		require.NoError(t, c.Finish(t.Context(), first))
		require.Equal(t, 1, in.Stored().Queued().Claimed().Count())
	})
}

func TestLeaseIsRenewedUntilAPeerTakesIt(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		const short = 200 * time.Millisecond
		c, working := in.Consume(queue.Config{Queue: jobs, Limit: 1, Lease: short}), make(chan context.Context, 1)
		in.Enqueue(job("slow", ""))
		in.Go(func(ctx context.Context) error {
			c.Work(ctx, ctx, func(ctx context.Context, _ *queue.Delivery) error {
				working <- ctx
				<-ctx.Done()
				return ctx.Err()
			})
			return nil
		})
		work := testenv.Receive(t, working)
		started, err := in.DB.Now(t.Context())
		require.NoError(t, err)
		in.Stored().Queued().DueAfter(started.Add(4 * short)).Await(1)
		require.NoError(t, work.Err())

		// To a peer whose clock is ahead, this instance has been silent for an hour.
		peer := in.Peer()
		peer.DB.Advance(time.Hour)
		peer.Next(peer.Consume(ordered), 1)
		testenv.Receive(t, work.Done())
	})
}

func TestCloseFinishesAcksAndGivesBackTheRest(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		c := in.Consume(ordered)
		in.Enqueue(job("acked", ""), job("held", ""))
		claim(t, c, "acked", "held")[0].Ack()
		c.Close()
		require.Equal(t, 1, in.Stored().Queued().Count())
		claim(t, in.Consume(ordered), "held")
	})
}
