//go:build integration

package pgxrouter_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/store"
)

// rolledBack runs fn in a transaction that does not commit.
func rolledBack(s *shop, pool *pgxpool.Pool, fn func(tx pgx.Tx) error) {
	s.Helper()
	tx, err := pool.Begin(s.Context())
	require.NoError(s, err)
	defer func() { require.NoError(s, tx.Rollback(s.Context())) }()
	require.NoError(s, fn(tx))
}

// Promise: Sent if and only if committed.
func TestPgxPublishIsSentOnlyIfCommitted(t *testing.T) {
	s := newShop(t)
	r, ctx := serve(s, record), t.Context()
	send := func(tx pgx.Tx, n int) error {
		_, err := paid.Send(pgxrouter.WithTx(ctx, tx), r, n)
		return err
	}
	rolledBack(s, s.Pool, func(tx pgx.Tx) error { return paid.Publish(ctx, r, pgxrouter.Tx(tx), -1) })
	rolledBack(s, s.Pool, func(tx pgx.Tx) error { return send(tx, -2) })
	inPgxTx(s, func(tx pgx.Tx) error {
		require.ErrorIs(t, pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			require.NoError(t, paid.Publish(ctx, r, pgxrouter.Tx(savepoint), -3))
			return errBug
		}), errBug)
		require.ErrorIs(t, paid.Publish(ctx, r, pgxrouter.Tx(tx), -4, outbox.Key(string(make([]byte, 1<<20)))), outbox.ErrInvalid)
		require.NoError(t, send(tx, 1))
		return paid.Publish(ctx, r, pgxrouter.Tx(tx), 2)
	})
	expect(s, 1, 2)
	assert.ErrorContains(t, paid.Publish(ctx, r, pgxrouter.Tx(nil), 0), "the transaction is nil")
}

func TestPgxCancel(t *testing.T) {
	s := newShop(t)
	r := s.Router()
	cancel := func(ctx context.Context, id string, want outbox.CancelResult) func(pgx.Tx) error {
		return func(tx pgx.Tx) error {
			got, err := paid.Cancel(ctx, r, pgxrouter.Tx(tx), id)
			assert.Equal(t, want, got, id)
			return err
		}
	}
	paid.Handle(r, "ledger", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, n int) error {
		if err := record(ctx, tx, n); err != nil || n != 0 {
			return err
		}
		return cancel(ctx, "by a handler", outbox.Cancelled)(tx)
	}))
	s.Start(r)
	for n, id := range []string{"kept", "cancelled", "by a handler"} {
		publish(s, r, n+1, outbox.ID(id), outbox.After(time.Hour))
	}
	rolledBack(s, s.Pool, cancel(t.Context(), "kept", outbox.Cancelled))
	inPgxTx(s, cancel(t.Context(), "cancelled", outbox.Cancelled))
	inPgxTx(s, cancel(t.Context(), "unknown", outbox.NotFound))
	publish(s, r, 0)
	s.Stored().Queued().Await(1)

	instance.Of(r.Store()).Advance(2 * time.Hour)
	expect(s, 0, 1)
	inPgxTx(s, cancel(t.Context(), "kept", outbox.TooLate))
}

// Promise: Sent if and only if committed.
func TestPgxBarrier(t *testing.T) {
	s, ctx := newShop(t), t.Context()
	s.Config.Prepared.FirstCheck = time.Hour
	other := testenv.NewDatabase(t, "postgres").OpenPgx(t)
	db := pgxrouter.OpenDB(other)
	defer db.Close()
	st, err := store.New(ctx, db, store.Config{Driver: "postgres"})
	require.NoError(t, err)
	barrier, r := outbox.NewBarrier(st), s.Router()
	paid.Handle(r, "ledger", pgxrouter.Handler(record))
	paid.CheckBarrier(r, barrier)

	prepare := func(n int) func(pgx.Tx) error {
		p, err := paid.Prepare(ctx, r, n)
		require.NoError(t, err)
		return func(tx pgx.Tx) error { return barrier.Enter(ctx, pgxrouter.Tx(tx), p) }
	}
	require.NoError(t, pgx.BeginFunc(ctx, other, prepare(1)))
	rolledBack(s, other, prepare(2))
	late := prepare(3)
	instance.Of(r.Store()).Advance(2 * time.Hour)
	s.Start(r)
	expect(s, 1)
	assert.ErrorIs(t, pgx.BeginFunc(ctx, other, late), outbox.ErrConflict)
}

func TestPgxTransactionIsUsedOnlyOnItsOwnDatabase(t *testing.T) {
	s := newShop(t)
	other := newShopOn(t, testenv.NewDatabase(t, "postgres"))
	theirs := serve(other, record)
	ours := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		assert.ErrorIs(t, paid.Publish(ctx, theirs, pgxrouter.Tx(tx), -n), instance.ErrOtherDatabase)
		_, err := paid.Send(ctx, theirs, n)
		return err
	})
	publish(s, ours, 1)
	expect(s)
	expect(other, 1)

	rolledBack(s, s.Pool, func(tx pgx.Tx) error {
		_, err := paid.Send(pgxrouter.WithTx(t.Context(), tx), theirs, 2)
		assert.ErrorIs(t, err, instance.ErrOtherDatabase)
		return nil
	})
}
