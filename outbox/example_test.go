package outbox_test

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/outbox"
)

func Example() {
	ctx := context.Background()
	db, st, closeDB := openDatabase(ctx)
	defer closeDB()
	transport, received := subscribe(ctx, st, "order.paid")
	defer transport.Close()

	box, err := outbox.New(ctx, st, outbox.Config{Service: "shop"})
	check(err)

	pay := func(order string) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := tx.ExecContext(ctx, "INSERT INTO payments (id) VALUES (?)", order); err != nil {
			return err
		}
		msg := outbox.NewMessage([]byte(`{"total":1999}`), outbox.ID("PAID:"+order), outbox.Key(order))
		if err := box.Add(ctx, tx, "order.paid", msg); err != nil {
			return err
		}
		return tx.Commit()
	}
	check(pay("42"))

	defer background(ctx, func(ctx context.Context) error {
		return box.Forward(ctx, transport, outbox.ForwardConfig{}) // until ctx ends
	})()
	got := <-received
	fmt.Println(got.UUID, string(got.Payload))
	got.Ack()
	// Output: PAID:42 {"total":1999}
}

func ExampleOutbox_Cancel() {
	ctx := context.Background()
	db, st, closeDB := openDatabase(ctx)
	defer closeDB()
	box, err := outbox.New(ctx, st, outbox.Config{Service: "shop"})
	check(err)

	// The checkout starts a timer.
	tx, err := db.BeginTx(ctx, nil)
	check(err)
	check(box.Add(ctx, tx, "order.expired", outbox.NewMessage(nil, outbox.ID("EXPIRE:42"), outbox.After(30*time.Minute))))
	check(tx.Commit())

	// The payment stops it.
	tx, err = db.BeginTx(ctx, nil)
	check(err)
	result, err := box.Cancel(ctx, tx, "order.expired", "EXPIRE:42")
	check(err)
	check(tx.Commit())
	fmt.Println(result)
	// Output: cancelled
}
