package saga_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

type Order struct {
	ID    string
	Cents int
}

type Payment struct {
	Cents   int
	Receipt string // filled in by the participant
}

var (
	Placed    = router.NewTopic[Order]("order.placed")
	Confirmed = router.NewTopic[Order]("order.confirmed")
	Failed    = router.NewTopic[string]("order.failed")

	Reserve = saga.NewAction("reserve", router.NewTopic[Order]("stock.reserve"), router.NewTopic[Order]("stock.release"))
	Charge  = saga.NewAction("charge", router.NewTopic[Payment]("payment.charge"), router.NewTopic[Payment]("payment.refund"))
	Ship    = saga.NewAction("ship", router.NewTopic[Order]("parcel.ship"), router.NewTopic[Order]("parcel.recall"))
)

type Checkout struct {
	Order   Order
	Receipt string
}

func byID(o Order) string { return o.ID }

func registerCheckout(r *router.Router) *saga.Saga[Checkout] {
	checkout := saga.New[Checkout](r, "checkout")
	saga.Start(checkout, Placed, byID, func(_ context.Context, s *saga.Instance[Checkout], o Order) error {
		s.State.Order = o
		return nil
	})
	saga.Step(checkout, Reserve, time.Minute, func(c Checkout) Order { return c.Order })
	saga.Step(checkout, Charge, 5*time.Minute, func(c Checkout) Payment { return Payment{Cents: c.Order.Cents} })
	saga.Step(checkout, Ship, time.Hour, func(c Checkout) Order { return c.Order })
	checkout.OnCompleted(func(ctx context.Context, s *saga.Instance[Checkout]) error {
		return Confirmed.Publish(ctx, r, s.Tx, s.State.Order)
	})
	checkout.OnUndone(func(ctx context.Context, s *saga.Instance[Checkout]) error {
		return Failed.Publish(ctx, r, s.Tx, s.ID()+": "+s.Reason())
	})
	return checkout
}

func registerPayments(r *router.Router) {
	Charge.Handle(r,
		func(_ context.Context, _ *sql.Tx, p *Payment) error {
			if p.Cents > 100_00 {
				return saga.Refuse("over the card's limit")
			}
			p.Receipt = "R-1"
			fmt.Println("charge", p.Cents)
			return nil
		},
		func(_ context.Context, _ *sql.Tx, p Payment) error {
			fmt.Println("refund", p.Receipt)
			return nil
		})
}

// A checkout whose last step is refused. The three participants would usually be services of their own.
func Example() {
	r, run := newService()
	registerCheckout(r)
	registerPayments(r)
	Reserve.Handle(r,
		func(_ context.Context, _ *sql.Tx, o *Order) error { fmt.Println("reserve", o.ID); return nil },
		func(_ context.Context, _ *sql.Tx, o Order) error { fmt.Println("release", o.ID); return nil })
	Ship.Handle(r,
		func(context.Context, *sql.Tx, *Order) error { return saga.Refuse("no such street") },
		func(context.Context, *sql.Tx, Order) error { return nil })

	run(Order{ID: "A", Cents: 25_00})
	// Output:
	// reserve A
	// charge 2500
	// refund R-1
	// release A
	// A: ship was refused: no such street
}

var Paid = router.NewTopic[Order]("order.paid")

func registerInvoice(r *router.Router, payWithin time.Duration) {
	invoice := saga.New[Order](r, "invoice")
	saga.Start(invoice, Placed, byID, func(_ context.Context, s *saga.Instance[Order], o Order) error {
		s.State = o
		s.SetTimer("unpaid", payWithin)
		return nil
	})
	saga.On(invoice, Paid, byID, func(ctx context.Context, s *saga.Instance[Order], _ Order) error {
		s.End()
		return Confirmed.Publish(ctx, r, s.Tx, s.State)
	}).AfterEnd(func(ctx context.Context, s *saga.Instance[Order], paid Order) error {
		return Repay.Publish(ctx, r, s.Tx, paid)
	})
	invoice.OnTimer("unpaid", func(ctx context.Context, s *saga.Instance[Order]) error {
		s.End()
		return Failed.Publish(ctx, r, s.Tx, s.ID()+": not paid in time")
	})
}

var Repay = router.NewTopic[Order]("order.repay")

// A saga with no steps, which waits for a payment or for its timer.
func ExampleOn() {
	r, run := newService()
	registerInvoice(r, time.Millisecond)

	run(Order{ID: "A", Cents: 25_00})
	// Output:
	// A: not paid in time
}

// newService returns a router on a temporary SQLite file, and a function that places an order and prints why it failed.
func newService() (*router.Router, func(Order)) {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "millrace")
	must(err)
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, "shop.db")}}
	db, err := cfg.Database.Open()
	must(err)
	ctx, stop := context.WithCancel(context.Background())
	r, err := router.New(ctx, cfg, db, router.WithLogger(slog.New(slog.DiscardHandler)))
	must(err)
	Failed.HandleExternal(r, "print", func(_ context.Context, why string) error {
		fmt.Println(why)
		stop()
		return nil
	})
	return r, func(o Order) {
		defer os.RemoveAll(dir)
		defer db.Close()
		_, err := Placed.Send(ctx, r, o)
		must(err)
		must(r.Run(ctx))
	}
}
