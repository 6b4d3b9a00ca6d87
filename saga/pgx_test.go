//go:build integration

package saga_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// Promise: Sagas.
func TestSagaOnAPgxPool(t *testing.T) {
	t.Parallel()
	db := pgxrouter.OpenDB(testenv.NewDatabase(t, "postgres").OpenPgx(t))
	t.Cleanup(func() { _ = db.Close() })
	s := newShop(t, "postgres", db)
	book := func(ctx context.Context, tx pgx.Tx, entry string) error {
		_, err := tx.Exec(ctx, "INSERT INTO ledger SELECT COUNT(*), $1 FROM ledger", entry)
		return err
	}
	Reserve.Handle(s.Router,
		pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ *Order) error { return book(ctx, tx, "reserve") }),
		pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ Order) error { return book(ctx, tx, "release") }))
	Charge.Handle(s.Router,
		pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ *Payment) error {
			return errors.Join(book(ctx, tx, "charge"), saga.Refuse("declined"))
		}),
		pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, _ Payment) error { return book(ctx, tx, "refund") }))
	saga.OnDone(registerCheckout(s.Router), Reserve, func(ctx context.Context, _ *saga.Instance[Checkout], _ Order) error {
		tx, _ := pgxrouter.TxFrom(ctx)
		return book(ctx, tx, "reserved")
	})

	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)
	s.requireLedger("reserve", "reserved", "release")
	routertest.RequirePublished(s.Harness, Failed, "A: charge was refused: declined")
}
