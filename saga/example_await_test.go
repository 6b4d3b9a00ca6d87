package saga_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

var PlaceOrder = router.NewRequest[string](Placed)

func ExampleSaga_Await() {
	withCheckoutRunning(func(ctx context.Context, r *router.Router, checkout *saga.Saga[Checkout]) {
		for _, order := range []Order{{ID: "A", Cents: 25_00}, {ID: "B", Cents: 500_00}} {
			_, err := Placed.Send(ctx, r, order)
			exitOn(err)
			state, err := checkout.Await(ctx, order.ID)
			fmt.Println(state.Order.ID, err)
		}
	})
	// Output:
	// charge 2500
	// A <nil>
	// B refused: charge was refused: over the card's limit
}

// The caller would usually be another service.
func ExampleAnswer() {
	withCheckoutRunning(func(ctx context.Context, r *router.Router, _ *saga.Saga[Checkout]) {
		key, order := "key-1", Order{ID: "A", Cents: 25_00}
		for range 2 {
			receipt, err := PlaceOrder.Ask(ctx, r, key, order)
			fmt.Println(receipt, err)
		}
	})
	// Output:
	// charge 2500
	// R-1 <nil>
	// R-1 <nil>
}

func answerWithReceipt(checkout *saga.Saga[Checkout]) {
	saga.OnDone(checkout, Charge, func(_ context.Context, s *saga.Instance[Checkout], p Payment) error {
		s.State.Receipt = p.Receipt
		return nil
	})
	saga.Answer(checkout, PlaceOrder, func(c Checkout) string { return c.Receipt })
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// withCheckoutRunning calls fn while the checkout and its participants run on a temporary SQLite file.
func withCheckoutRunning(fn func(context.Context, *router.Router, *saga.Saga[Checkout])) {
	dir, err := os.MkdirTemp("", "millrace")
	exitOn(err)
	defer os.RemoveAll(dir)
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, "shop.db")}}
	db, err := cfg.Database.Open()
	exitOn(err)
	defer db.Close()
	ctx, stop := context.WithCancel(context.Background())
	r, err := router.New(ctx, cfg, db, router.WithLogger(slog.New(slog.DiscardHandler)))
	exitOn(err)

	checkout := registerCheckout(r)
	answerWithReceipt(checkout)
	r.ReceiveAnswers()
	registerPayments(r)
	for _, action := range []saga.Action[Order]{Reserve, Ship} {
		action.Handle(r, func(context.Context, *sql.Tx, *Order) error { return nil }, func(context.Context, *sql.Tx, Order) error { return nil })
	}
	var running sync.WaitGroup
	running.Go(func() { exitOn(r.Run(ctx)) })
	fn(ctx, r, checkout)
	stop()
	running.Wait()
}
