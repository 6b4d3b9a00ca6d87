package pgxrouter_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

type Order struct {
	ID    string
	Cents int
}

var (
	Paid    = router.NewTopic[Order]("order.paid")
	Expired = router.NewTopic[Order]("order.expired")
)

func ship(ctx context.Context, tx pgx.Tx, o Order) error {
	_, err := tx.Exec(ctx, "INSERT INTO shipments (order_id) VALUES ($1)", o.ID)
	return err
}

func refund(ctx context.Context, tx pgx.Tx, o Order, cause poison.Entry) error {
	_, err := tx.Exec(ctx, "INSERT INTO refunds (order_id, cents, cause) VALUES ($1, $2, $3)", o.ID, o.Cents, cause.Error)
	return err
}

func archive(msg *message.Message) ([]*message.Message, error) {
	tx, _ := pgxrouter.TxFrom(msg.Context())
	_, err := tx.Exec(msg.Context(), "INSERT INTO archive (id, payload) VALUES ($1, $2)", msg.UUID, []byte(msg.Payload))
	return nil, err
}

func newRouter(ctx context.Context, pool *pgxpool.Pool) (*router.Router, error) {
	r, err := pgxrouter.New(ctx, router.Config{Service: "shop"}, pool)
	if err != nil {
		return nil, err
	}
	Paid.Handle(r, "shipping", pgxrouter.Handler(ship), Paid.Compensate(pgxrouter.Compensation(refund)))
	r.HandleRaw("archive", Paid.Name(), archive)
	return r, nil
}

// place starts a timer for an order that is not paid yet.
func place(ctx context.Context, r *router.Router, pool *pgxpool.Pool, o Order) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return Expired.Publish(ctx, r, pgxrouter.Tx(tx), o, outbox.ID(o.ID), outbox.After(30*time.Minute))
	})
}

// pay stores the payment, stops the timer and announces the payment, or does none of these.
func pay(ctx context.Context, r *router.Router, pool *pgxpool.Pool, o Order) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO payments (order_id, cents) VALUES ($1, $2)", o.ID, o.Cents); err != nil {
			return err
		}
		if result, err := Expired.Cancel(ctx, r, pgxrouter.Tx(tx), o.ID); err != nil {
			return err
		} else if result == outbox.TooLate {
			return errors.New("the order has expired")
		}
		return Paid.Publish(ctx, r, pgxrouter.Tx(tx), o, outbox.ID(o.ID))
	})
}

// A shop on a pgx pool. It needs PostgreSQL, with the tables that the statements name.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop?pool_max_conns=20")
	check(err)
	defer pool.Close()
	r, err := newRouter(ctx, pool)
	check(err)

	order := Order{ID: "order-1", Cents: 1999}
	check(place(ctx, r, pool, order))
	check(pay(ctx, r, pool, order))
	check(r.Run(ctx))
}

// One COPY stores a whole batch.
func ExampleHandler_batch() {
	var r *router.Router // from pgxrouter.New
	Paid.HandleBatch(r, "revenue", pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, orders []Order) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"revenue"}, []string{"order_id", "cents"},
			pgx.CopyFromSlice(len(orders), func(i int) ([]any, error) { return []any{orders[i].ID, orders[i].Cents}, nil }))
		return err
	}))
}
