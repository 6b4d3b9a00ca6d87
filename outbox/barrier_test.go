package outbox_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
)

// The outbox is in one database, and the work in another of each kind.
//
// Modelled on https://github.com/apache/rocketmq/issues/2694
// Promise: Sent if and only if committed.
func TestBarrierDeliversIfAndOnlyIfTheWorkCommits(t *testing.T) {
	teststore.Each(t, func(t *testing.T, ledger *teststore.Instance) {
		ctx, s := t.Context(), testshop.NewBare(t, teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0), "shop")
		ledger.Do("CREATE TABLE payments (id VARCHAR(50))")
		barrier, to, asked := outbox.NewBarrier(ledger.Store), forwarding(s), make(chan struct{}, 100)
		startChecks(s, func(ctx context.Context, p outbox.Prepared, m *message.Message) (outbox.Decision, error) {
			asked <- struct{}{}
			return barrier.Check(ctx, p, m)
		}, outbox.CheckConfig{Interval: time.Millisecond})
		work := func(p outbox.Prepared) (*sql.Tx, error) {
			tx := ledger.Begin()
			if err := barrier.Enter(ctx, tx, p); err != nil {
				require.NoError(t, tx.Rollback())
				return nil, err
			}
			return tx, ledger.DB.On(tx).Do(ctx, sqldb.Q("INSERT INTO payments VALUES ($1)", p.ID))
		}
		check := func() {
			s.DB.Advance(2 * time.Hour)
			testenv.Receive(t, asked)
		}

		for id, end := range map[string]func(*sql.Tx) error{"outlasts and commits": (*sql.Tx).Commit, "outlasts and fails": (*sql.Tx).Rollback} {
			tx, err := work(prepare(s, msg(id)))
			require.NoError(t, err)
			check()
			time.Sleep(100 * time.Millisecond) // the transaction is slow
			require.Equal(t, 1, s.Stored().Undecided().Count())
			require.NoError(t, end(tx))
			s.Stored().Queued().Await(0)
		}

		late := prepare(s, msg("starts after the check"))
		check()
		s.Stored().Queued().Await(0)
		_, err := work(late)
		require.ErrorIs(t, err, outbox.ErrConflict)

		unanswered := prepare(s, msg("answer lost"))
		tx, err := work(unanswered)
		require.NoError(t, err)
		require.NoError(t, tx.Commit())
		_, err = work(unanswered)
		require.ErrorIs(t, err, outbox.ErrConflict, "the work is done once")
		check()

		paid, err := sqldb.Column[string](ctx, ledger.DB.Pool(), sqldb.Q("SELECT id FROM payments"))
		require.NoError(t, err)
		require.Len(t, paid, 2)
		require.ElementsMatch(t, paid, sentIDs(s, to, 0))

		require.NoError(t, barrier.Clean(ctx, "shop", time.Hour))
		require.Equal(t, 4, ledger.Stored().Barriers().Count())
		ledger.DB.Advance(2 * time.Hour)
		require.NoError(t, barrier.Clean(ctx, "shop", time.Hour))
		require.Zero(t, ledger.Stored().Barriers().Count())
	})
}
