package docs_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

// This file has the code of publishing.md, handlers.md and order-and-time.md.

func openShop(t *testing.T, tables string) *routertest.Harness {
	h := routertest.New(t, router.Config{})
	_, err := h.DB.ExecContext(t.Context(), tables)
	require.NoError(t, err)
	return h
}

func requireNumber(t *testing.T, h *routertest.Harness, want int, query string) {
	t.Helper()
	var got int
	require.NoError(t, h.DB.QueryRowContext(t.Context(), query).Scan(&got))
	require.Equal(t, want, got, query)
}

type Payment struct {
	ID, Account string
	Cents       int64
}

var Paid = router.NewTopic[Payment]("order.paid")

func pay(ctx context.Context, r *router.Router, db *sql.DB, p Payment) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO payments (id) VALUES (?)", p.ID); err != nil {
		return err
	}
	if err := Paid.Publish(ctx, r, tx, p, outbox.ID(p.ID), outbox.Key(p.Account)); err != nil {
		return err
	}
	return tx.Commit()
}

func bookInOrder(r *router.Router) {
	Paid.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, p Payment) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO ledger (account, cents) VALUES (?, ?)", p.Account, p.Cents)
		return err
	}, router.Ordered())
}

func TestAPaymentIsBookedOnce(t *testing.T) {
	h := openShop(t, "CREATE TABLE payments (id TEXT); CREATE TABLE ledger (account TEXT, cents INTEGER)")
	bookInOrder(h.Router)

	require.NoError(t, pay(t.Context(), h.Router, h.DB, Payment{ID: "1", Account: "a", Cents: 250}))
	h.RunUntilIdle()
	h.Duplicate()
	requireNumber(t, h, 250, "SELECT SUM(cents) FROM ledger")
}

var errDeclined = errors.New("card declined")

// cardGateway declines the payment "declined". It takes the money for any other, and loses its answer to "lost".
type cardGateway struct{}

func (cardGateway) Charge(_ context.Context, p Payment) error {
	return map[string]error{"declined": errDeclined, "lost": errors.New("timeout")}[p.ID]
}

func (cardGateway) Status(context.Context, string) (string, error) { return "captured", nil }

func chargeFirst(ctx context.Context, r *router.Router, gateway cardGateway, p Payment) error {
	return Paid.PrepareAndRun(ctx, r, p, func(ctx context.Context, _ outbox.Prepared) (outbox.Decision, error) {
		switch err := gateway.Charge(ctx, p); {
		case err == nil:
			return outbox.Commit, nil
		case errors.Is(err, errDeclined):
			return outbox.Rollback, err
		default:
			return outbox.Unknown, err // the money may have moved
		}
	}, outbox.ID(p.ID))
}

func checkCharges(r *router.Router, gateway cardGateway) {
	Paid.Check(r, func(ctx context.Context, _ outbox.Prepared, p Payment) (outbox.Decision, error) {
		status, err := gateway.Status(ctx, p.ID)
		switch status {
		case "captured":
			return outbox.Commit, err
		case "declined", "expired":
			return outbox.Rollback, err
		default:
			return outbox.Unknown, err // "not found" too: the charge may be on its way
		}
	})
}

func bookPayments(r *router.Router) {
	Paid.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, p Payment) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO ledger (account, cents) VALUES (?, ?)", p.Account, p.Cents)
		return err
	})
}

func TestOnlyChargedPaymentsAreBooked(t *testing.T) {
	h := openShop(t, "CREATE TABLE ledger (account TEXT, cents INTEGER)")
	bookPayments(h.Router)
	checkCharges(h.Router, cardGateway{})

	require.NoError(t, chargeFirst(t.Context(), h.Router, cardGateway{}, Payment{ID: "good", Cents: 1}))
	require.ErrorIs(t, chargeFirst(t.Context(), h.Router, cardGateway{}, Payment{ID: "declined", Cents: 10}), errDeclined)
	require.Error(t, chargeFirst(t.Context(), h.Router, cardGateway{}, Payment{ID: "lost", Cents: 100}))
	h.Advance(time.Minute)
	requireNumber(t, h, 101, "SELECT SUM(cents) FROM ledger")
}

func shipOrRefund(r *router.Router, ship func(context.Context, *sql.Tx, Payment) error) {
	refund := Paid.Compensate(func(ctx context.Context, tx *sql.Tx, p Payment, cause poison.Entry) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO refunds (payment, why) VALUES (?, ?)", p.ID, cause.Error)
		return err
	})
	Paid.Handle(r, "shipping", ship, refund)
}

func TestWhatCannotBeShippedIsRefunded(t *testing.T) {
	h := openShop(t, "CREATE TABLE refunds (payment TEXT, why TEXT)")
	shipOrRefund(h.Router, func(context.Context, *sql.Tx, Payment) error {
		return middleware.Permanent(errors.New("out of stock"))
	})

	routertest.Deliver(h, Paid, Payment{ID: "1"})
	h.RunUntilIdle()
	requireNumber(t, h, 1, "SELECT COUNT(*) FROM refunds WHERE payment = '1' AND why = 'out of stock'")
}

type (
	Opening struct{ Account string }
	Credit  struct {
		Account string
		Cents   int64
	}
)

var (
	Account  = router.NewStream("account")
	Opened   = router.NewEvent[Opening](Account, "opened")
	Credited = router.NewEvent[Credit](Account, "credited")
)

func keepBalances(r *router.Router) {
	Account.Handle(r, "balances", []router.Case{
		Opened.Do(func(ctx context.Context, tx *sql.Tx, o Opening) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO balances (account, cents) VALUES (?, 0)", o.Account)
			return err
		}),
		Credited.Do(func(ctx context.Context, tx *sql.Tx, c Credit) error {
			_, err := tx.ExecContext(ctx, "UPDATE balances SET cents = cents + ? WHERE account = ?", c.Cents, c.Account)
			return err
		}),
	}, router.Ordered())
}

func TestAnIDIsUniqueInItsWholeStream(t *testing.T) {
	h := openShop(t, "CREATE TABLE balances (account TEXT, cents INTEGER)")
	keepBalances(h.Router)

	routertest.Deliver(h, Opened, Opening{"a"}, outbox.Key("a"), outbox.ID("1"))
	routertest.Deliver(h, Credited, Credit{"a", 7}, outbox.Key("a"), outbox.ID("1"))
	routertest.Deliver(h, Credited, Credit{"a", 500}, outbox.Key("a"), outbox.ID("2"))
	h.RunUntilIdle()
	requireNumber(t, h, 500, "SELECT cents FROM balances")
	require.EqualValues(t, "conflict", h.RequirePoison("balances", "").Reason)
}
