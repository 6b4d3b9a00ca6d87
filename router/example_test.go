package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

type Order struct {
	ID    string
	Cents int
}

var Paid = router.NewTopic[Order]("order.paid")

// app is a service on a temporary SQLite file. Its handlers say what they do.
type app struct {
	*router.Router
	db   *sql.DB
	dir  string
	said chan string
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func newApp() *app {
	dir, err := os.MkdirTemp("", "millrace")
	must(err)
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, "shop.db")}}
	cfg.Prepared.FirstCheck = time.Millisecond
	db, err := cfg.Database.Open()
	must(err)
	r, err := router.New(context.Background(), cfg, db, router.WithLogger(slog.New(slog.DiscardHandler)))
	must(err)
	return &app{r, db, dir, make(chan string, 10)}
}

// commit runs a business transaction.
func (a *app) commit(fn func(ctx context.Context, tx *sql.Tx) error) {
	tx, err := a.db.Begin()
	must(err)
	must(fn(context.Background(), tx))
	must(tx.Commit())
}

// print runs the router until its handlers have said n things.
func (a *app) print(n int) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		for range n {
			fmt.Println(<-a.said)
		}
	}()
	must(errors.Join(a.Run(ctx), a.db.Close(), os.RemoveAll(a.dir)))
}

func Example() {
	a := newApp()
	r := a.Router

	Paid.Handle(r, "inventory", func(ctx context.Context, _ *sql.Tx, o Order) error {
		a.said <- fmt.Sprintf("%s: deduct stock for order %s", router.Message(ctx).ID, o.ID)
		return nil
	})
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return Paid.Publish(ctx, r, tx, Order{ID: "1"}, outbox.ID("PAYMENT:1"))
	})

	a.print(1)
	// Output: PAYMENT:1: deduct stock for order 1
}

func ExampleFormerly() {
	a := newApp()
	r := a.Router
	book := func(_ context.Context, _ *sql.Tx, o Order) error {
		a.said <- "book " + o.ID
		return nil
	}
	Paid.Handle(r, "book-payment", book, router.Formerly("ledger"))
	a.commit(func(ctx context.Context, tx *sql.Tx) error { return Paid.Publish(ctx, r, tx, Order{ID: "1"}) })
	a.print(1)
	// Output: book 1
}

func ExampleOrdered() {
	a := newApp()
	r := a.Router

	Paid.Handle(r, "ledger", func(_ context.Context, _ *sql.Tx, o Order) error {
		a.said <- "book " + o.ID
		return nil
	}, router.Ordered())

	for _, id := range []string{"1", "2", "3"} {
		a.commit(func(ctx context.Context, tx *sql.Tx) error {
			return Paid.Publish(ctx, r, tx, Order{ID: id}, outbox.Key("account-7"))
		})
	}

	a.print(3)
	// Output:
	// book 1
	// book 2
	// book 3
}

func ExampleTopic_Cancel() {
	a := newApp()
	r, order := a.Router, Order{ID: "1"}
	expired := router.NewTopic[Order]("order.expired")

	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return expired.Publish(ctx, r, tx, order, outbox.ID("TIMER:1"), outbox.After(30*time.Minute))
	})
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		result, err := expired.Cancel(ctx, r, tx, "TIMER:1")
		fmt.Println(result)
		return err
	})

	a.print(0)
	// Output: cancelled
}

func ExampleTags() {
	a := newApp()
	r := a.Router

	Paid.HandleExternal(r, "receipt", func(_ context.Context, o Order) error {
		a.said <- "send a receipt for " + o.ID
		return nil
	}, router.Tags("PAY_SUCCESS"))

	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return errors.Join(
			Paid.Publish(ctx, r, tx, Order{ID: "1"}, outbox.Tag("PAY_FAILED")),
			Paid.Publish(ctx, r, tx, Order{ID: "2"}, outbox.Tag("PAY_SUCCESS")),
		)
	})

	a.print(1)
	// Output: send a receipt for 2
}

func ExampleTopic_WithVersion() {
	a := newApp()
	r := a.Router

	type OrderV1 struct {
		ID    string
		Euros int
	}
	paid := router.NewTopic[Order]("order.paid").WithVersion(2,
		router.Upcast(func(old OrderV1) (Order, error) {
			return Order{ID: old.ID, Cents: old.Euros * 100}, nil
		}))

	paid.HandleExternal(r, "receipt", func(_ context.Context, o Order) error {
		a.said <- fmt.Sprint(o.Cents, " cents")
		return nil
	})
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return router.NewTopic[OrderV1]("order.paid").Publish(ctx, r, tx, OrderV1{ID: "1", Euros: 3})
	})

	a.print(1)
	// Output: 300 cents
}

func ExampleTopic_Compensate() {
	a := newApp()
	r := a.Router
	ship := func(context.Context, *sql.Tx, Order) error { return middleware.Permanent(errors.New("out of stock")) }

	refund := Paid.Compensate(func(_ context.Context, _ *sql.Tx, o Order, cause poison.Entry) error {
		a.said <- fmt.Sprintf("refund %d cents: %s", o.Cents, cause.Error)
		return nil
	})
	Paid.Handle(r, "shipping", ship, refund)

	a.commit(func(ctx context.Context, tx *sql.Tx) error { return Paid.Publish(ctx, r, tx, Order{Cents: 250}) })
	a.print(1)
	// Output: refund 250 cents: out of stock
}

func ExampleTopic_Send() {
	a := newApp()
	r, ctx := a.Router, context.Background()

	route, err := Paid.Send(ctx, r, Order{ID: "1"})
	must(err)
	fmt.Println(route) // on AMQP it is "direct", while the broker is up

	a.print(0)
	// Output: outbox
}

func ExampleTopic_PrepareAndRun() {
	a := newApp()
	r, ctx := a.Router, context.Background()
	charged := map[string]bool{} // the gateway's own record

	Paid.Check(r, func(_ context.Context, _ outbox.Prepared, o Order) (outbox.Decision, error) {
		if charged[o.ID] {
			return outbox.Commit, nil
		}
		return outbox.Unknown, nil
	})
	err := Paid.PrepareAndRun(ctx, r, Order{ID: "1"}, func(context.Context, outbox.Prepared) (outbox.Decision, error) {
		charged["1"] = true
		return outbox.Unknown, errors.New("the gateway's answer was lost")
	})
	fmt.Println(err)

	Paid.HandleExternal(r, "receipt", func(_ context.Context, o Order) error {
		a.said <- "send a receipt for " + o.ID
		return nil
	})
	a.print(1)
	// Output:
	// the gateway's answer was lost
	// send a receipt for 1
}
