package router_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// Promise: Sent if and only if committed.
func TestPreparedMessagesArriveOnlyIfCommitted(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Prepared.FirstCheck, s.Config.Prepared.Interval, s.Config.Prepared.Checks = time.Hour, time.Millisecond, 2
		r, ctx := s.Router(), s.Context()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Topic.Check(r, func(_ context.Context, _ outbox.Prepared, e event) (outbox.Decision, error) {
			return map[int]outbox.Decision{2: outbox.Commit, 3: outbox.Rollback}[e.N], nil
		})
		s.Start(r)

		for n, decision := range []outbox.Decision{outbox.Commit, outbox.Rollback, outbox.Unknown, outbox.Unknown, outbox.Unknown} {
			require.NoError(s, s.Topic.PrepareAndRun(ctx, r, event{N: n}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return decision, nil }))
		}
		s.Expect("stock", 0)
		awaitHandled(s, 1)
		advance(r, 2*time.Hour)
		s.Expect("stock", 0, 2)

		unresolved := s.AwaitPoison(r, poison.Open, 1)[0]
		assert.Equal(s, poison.Unresolved, unresolved.Reason)
		require.NoError(s, s.Topic.Settle(ctx, r, unresolved.MessageID, outbox.Commit))
		require.ErrorIs(s, s.Topic.Settle(ctx, r, unresolved.MessageID, outbox.Rollback), outbox.ErrConflict)
		s.Stored().Queued().Await(0)
		s.Expect("stock", 0, 2, 4)
	})
}

func TestABarrierIsAChecker(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Prepared.FirstCheck = time.Hour
		r, ctx := s.Router(), s.Context()
		other := testenv.NewDatabase(s, s.Database.Driver).Open(s)
		st, err := store.New(ctx, other, store.Config{Driver: s.Database.Driver})
		require.NoError(s, err)
		barrier := outbox.NewBarrier(st)
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Topic.CheckBarrier(r, barrier)

		for n := range 2 {
			p, err := s.Topic.Prepare(ctx, r, event{N: n})
			require.NoError(s, err)
			tx, err := other.Begin()
			require.NoError(s, err)
			require.NoError(s, barrier.Enter(ctx, tx, p))
			require.NoError(s, []func() error{tx.Rollback, tx.Commit}[n]())
		}
		advance(r, 2*time.Hour)
		s.Start(r)
		s.Stored().Queued().Await(0)
		s.Expect("stock", 1)
	})
}
