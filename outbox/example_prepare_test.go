package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox"
)

var errDeclined = errors.New("card declined")

// lossyGateway takes the money, and its answer is lost.
type lossyGateway struct{}

func (lossyGateway) Charge(context.Context, string) error { return errors.New("gateway timeout") }

func (lossyGateway) Status(context.Context, string) (string, error) { return "captured", nil }

func ExampleOutbox_PrepareAndRun() {
	ctx, gateway := context.Background(), lossyGateway{}
	_, st, closeDB := openDatabase(ctx)
	defer closeDB()
	transport, received := subscribe(ctx, st, "order.paid")
	defer transport.Close()
	box, err := outbox.New(ctx, st, outbox.Config{Service: "shop", FirstCheck: 10 * time.Millisecond})
	check(err)

	msg := outbox.NewMessage([]byte(`{"total":1999}`), outbox.ID("PAID:42"))
	err = box.PrepareAndRun(ctx, "order.paid", msg, func(ctx context.Context, p outbox.Prepared) (outbox.Decision, error) {
		switch err := gateway.Charge(ctx, p.ID); {
		case err == nil:
			return outbox.Commit, nil
		case errors.Is(err, errDeclined):
			return outbox.Rollback, err
		default:
			return outbox.Unknown, err // the money may have moved
		}
	})
	fmt.Println(err)

	checker := func(ctx context.Context, p outbox.Prepared, _ *message.Message) (outbox.Decision, error) {
		status, err := gateway.Status(ctx, p.ID)
		switch status {
		case "captured":
			return outbox.Commit, err
		case "declined", "expired":
			return outbox.Rollback, err
		default:
			return outbox.Unknown, err // "not found" too: the charge may be on its way
		}
	}
	defer background(ctx, func(ctx context.Context) error {
		return box.Check(ctx, outbox.CheckConfig{Checkers: map[string]outbox.Checker{"order.paid": checker}})
	})()
	defer background(ctx, func(ctx context.Context) error { return box.Forward(ctx, transport, outbox.ForwardConfig{}) })()
	got := <-received
	fmt.Println("delivered", got.UUID)
	got.Ack()
	// Output:
	// gateway timeout
	// delivered PAID:42
}

func ExampleBarrier() {
	ctx := context.Background()
	_, st, closeDB := openDatabase(ctx)
	defer closeDB()
	ledger, ledgerStore, closeLedger := openDatabase(ctx)
	defer closeLedger()
	box, err := outbox.New(ctx, st, outbox.Config{Service: "shop"})
	check(err)

	barrier := outbox.NewBarrier(ledgerStore)
	book := func(ctx context.Context, p outbox.Prepared) (outbox.Decision, error) {
		tx, err := ledger.BeginTx(ctx, nil)
		if err != nil {
			return outbox.Unknown, err
		}
		defer tx.Rollback()
		if err := barrier.Enter(ctx, tx, p); err != nil {
			return outbox.Unknown, err
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO payments (id) VALUES (?)", p.ID); err != nil {
			return outbox.Unknown, err
		}
		if err := tx.Commit(); err != nil {
			return outbox.Unknown, err // the check finds out
		}
		return outbox.Commit, nil
	}
	fmt.Println(box.PrepareAndRun(ctx, "order.paid", outbox.NewMessage(nil, outbox.ID("PAID:42")), book))

	// Here the check comes first, so the work can no longer happen.
	slow, err := box.Prepare(ctx, "order.paid", outbox.NewMessage(nil, outbox.ID("PAID:43")))
	check(err)
	fmt.Println(barrier.Check(ctx, slow, nil))
	_, err = book(ctx, slow)
	fmt.Println(errors.Is(err, outbox.ErrConflict))
	// Output:
	// <nil>
	// rolled_back <nil>
	// true
}
