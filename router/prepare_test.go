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

func TestPreparedMessagesArriveOnlyIfCommitted(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.cfg.Prepared.FirstCheck, s.cfg.Prepared.Interval, s.cfg.Prepared.Checks = time.Hour, time.Millisecond, 2
		r, ctx := s.router(), s.Context()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.topic.Check(r, func(_ context.Context, _ outbox.Prepared, e event) (outbox.Decision, error) {
			return map[int]outbox.Decision{2: outbox.Commit, 3: outbox.Rollback}[e.N], nil
		})
		s.run(r)

		for n, decision := range []outbox.Decision{outbox.Commit, outbox.Rollback, outbox.Unknown, outbox.Unknown, outbox.Unknown} {
			require.NoError(s, s.topic.PrepareAndRun(ctx, r, event{n}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return decision, nil }))
		}
		s.expect("stock", 0)
		s.awaitHandled(1)
		advance(r, 2*time.Hour)
		s.expect("stock", 0, 2)

		unresolved := s.awaitPoison(r, poison.Open, 1)[0]
		assert.Equal(s, poison.Unresolved, unresolved.Reason)
		require.NoError(s, s.topic.Settle(ctx, r, unresolved.MessageID, outbox.Commit))
		require.ErrorIs(s, s.topic.Settle(ctx, r, unresolved.MessageID, outbox.Rollback), outbox.ErrConflict)
		s.awaitEmptyQueues()
		s.expect("stock", 0, 2, 4)
	})
}

func TestABarrierIsAChecker(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.cfg.Prepared.FirstCheck = time.Hour
		r, ctx := s.router(), s.Context()
		other := testenv.NewDatabase(s, s.database.Driver).Open(s)
		st, err := store.New(ctx, other, store.Config{Driver: s.database.Driver})
		require.NoError(s, err)
		barrier := outbox.NewBarrier(st)
		s.topic.Handle(r, "stock", recorder("stock"))
		s.topic.CheckBarrier(r, barrier)

		for n := range 2 {
			p, err := s.topic.Prepare(ctx, r, event{n})
			require.NoError(s, err)
			tx, err := other.Begin()
			require.NoError(s, err)
			require.NoError(s, barrier.Enter(ctx, tx, p))
			require.NoError(s, []func() error{tx.Rollback, tx.Commit}[n]())
		}
		advance(r, 2*time.Hour)
		s.run(r)
		s.awaitEmptyQueues()
		s.expect("stock", 1)
	})
}
