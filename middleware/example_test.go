package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// The whole chain on a stock router. Here must panics on an error.
func Example() {
	ctx := context.Background()
	db, st, closeDB := openDatabase(ctx)
	defer closeDB()
	pubSub := waitingPubSub()
	router := must(message.NewRouter(message.RouterConfig{}, nil))

	ship := func(msg *message.Message) ([]*message.Message, error) {
		if len(msg.Payload) == 0 {
			return nil, middleware.Permanent(errors.New("no address"))
		}
		tx, _ := store.TxFrom(msg.Context())
		_, err := tx.ExecContext(msg.Context(), "INSERT INTO shipments (id) VALUES (?)", msg.UUID)
		return []*message.Message{message.NewMessage("", msg.Payload)}, err
	}

	dead := must(poison.New(st, "shop"))
	inbox := must(middleware.NewInbox(st, middleware.InboxConfig{}))
	box := must(outbox.New(ctx, st, outbox.Config{Service: "shop"}))
	router.AddHandler("shipping", "order.paid", pubSub, "order.shipped", pubSub, ship).AddMiddleware(
		must(middleware.Poison(middleware.PoisonConfig{Sink: dead})),
		must(middleware.Retry(middleware.RetryConfig{})),
		must(middleware.Dedup(middleware.DedupConfig{Deduper: inbox, Service: "shop"})),
		middleware.Timeout(30*time.Second),
		must(middleware.Confirm(middleware.ConfirmConfig{Outbox: box})),
		middleware.Recover,
	)
	defer background(ctx, router)()

	order := message.NewMessage("ORDER:1", []byte("Mill Lane"))
	check(pubSub.Publish("order.paid", order, order, message.NewMessage("ORDER:2", nil)))

	var shipments int
	check(db.QueryRowContext(ctx, "SELECT COUNT(*) FROM shipments").Scan(&shipments))
	fmt.Println("shipments:", shipments)
	for _, entry := range must(dead.List(ctx, poison.Filter{})) {
		fmt.Println("poison:", entry.MessageID, entry.Error)
	}
	// Output:
	// shipments: 1
	// poison: ORDER:2 no address
}

func ExampleRetry() {
	errDeclined := errors.New("card declined")
	retry, err := middleware.Retry(middleware.RetryConfig{
		Attempts: 5, Initial: 10 * time.Millisecond,
		Classify: func(err error) error {
			if errors.Is(err, errDeclined) {
				return middleware.Permanent(err)
			}
			return err
		},
	})
	check(err)

	answers := []error{errors.New("gateway busy"), middleware.Outage(errors.New("gateway down")), errDeclined}
	_, err = retry(func(msg *message.Message) ([]*message.Message, error) {
		answer := answers[0]
		answers = answers[1:]
		fmt.Println("attempt", middleware.Attempt(msg.Context()), answer)
		return nil, answer
	})(message.NewMessage("ORDER:1", nil))
	fmt.Println("gave up:", err)
	// Output:
	// attempt 1 gateway busy
	// attempt 2 gateway down
	// attempt 2 card declined
	// gave up: card declined
}

func ExampleQueue() {
	ctx := context.Background()
	_, st, closeDB := openDatabase(ctx)
	defer closeDB()
	pubSub := waitingPubSub()
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	shipped := make(chan int)
	ship := func(msg *message.Message) error {
		attempt := middleware.Attempt(msg.Context())
		if attempt == 1 {
			return middleware.Later(errors.New("the warehouse is closed"))
		}
		shipped <- attempt
		return nil
	}

	queue := must(middleware.NewQueue(st, pubSub, middleware.QueueConfig{Service: "shop", Handler: "shipping", Topic: "order.paid"}))
	retry := must(middleware.Retry(middleware.RetryConfig{Deferrer: queue, Later: []time.Duration{50 * time.Millisecond, time.Hour}}))
	router.AddConsumerHandler("shipping", "order.paid", queue, ship).AddMiddleware(retry)
	defer queue.Close()
	defer background(ctx, router)()

	check(pubSub.Publish("order.paid", message.NewMessage("ORDER:1", nil)))
	fmt.Println("shipped at attempt", <-shipped)
	// Output: shipped at attempt 2
}

func ExampleConfirmPublisher() {
	ctx := context.Background()
	_, st, closeDB := openDatabase(ctx)
	defer closeDB()
	box := must(outbox.New(ctx, st, outbox.Config{Service: "shop"}))
	transport := waitingPubSub()

	publisher, err := middleware.NewConfirmPublisher(transport, middleware.ConfirmPublisherConfig{
		Outbox:    box,
		OnOutcome: func(o middleware.Outcome) { fmt.Println(o.Message.UUID, o.Route, "tries:", o.Tries) },
	})
	check(err)
	defer publisher.Close()

	check(publisher.Publish("page.viewed", message.NewMessage("VIEW:1", nil)))
	check(transport.Close()) // an outage
	check(publisher.Publish("page.viewed", message.NewMessage("VIEW:2", nil), message.NewMessage("VIEW:3", nil)))
	// Output:
	// VIEW:1 direct tries: 1
	// VIEW:2 outbox tries: 4
	// VIEW:3 outbox tries: 0
}
