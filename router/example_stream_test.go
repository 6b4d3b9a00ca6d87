package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

type Opening struct{ Owner string }

type Credit struct{ Cents int }

var (
	Account  = router.NewStream("account")
	Opened   = router.NewEvent[Opening](Account, "opened")
	Credited = router.NewEvent[Credit](Account, "credited")
)

func ExampleStream() {
	a := newApp()
	r := a.Router

	Account.Handle(r, "balances", []router.Case{
		Opened.Do(func(_ context.Context, _ *sql.Tx, o Opening) error {
			a.said <- "open an account for " + o.Owner
			return nil
		}),
		Credited.Do(func(_ context.Context, _ *sql.Tx, c Credit) error {
			a.said <- fmt.Sprintf("add %d cents", c.Cents)
			return nil
		}),
	}, router.Ordered())

	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return Opened.Publish(ctx, r, tx, Opening{Owner: "customer 12"}, outbox.Key("account-7"))
	})
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return Credited.Publish(ctx, r, tx, Credit{Cents: 500}, outbox.Key("account-7"))
	})

	a.print(2)
	// Output:
	// open an account for customer 12
	// add 500 cents
}

func Example_deadline() {
	a := newApp()
	r := a.Router

	refund := Paid.Compensate(func(_ context.Context, _ *sql.Tx, o Order, cause poison.Entry) error {
		a.said <- fmt.Sprintf("refund order %s: %s", o.ID, cause.Reason)
		return nil
	})
	Paid.Handle(r, "tickets", func(_ context.Context, _ *sql.Tx, o Order) error {
		a.said <- "print the ticket of order " + o.ID
		return nil
	}, refund)

	departure := time.Now().Add(-time.Minute) // the train has left
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return Paid.Publish(ctx, r, tx, Order{ID: "1"}, outbox.Deadline(departure))
	})

	a.print(1)
	// Output: refund order 1: deadline
}
