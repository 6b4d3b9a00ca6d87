package outbox_test

import (
	"context"
	"fmt"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox"
)

func ExampleOutbox_SchemaAdapter() {
	ctx := context.Background()
	db, st, closeDB := openDatabase(ctx)
	defer closeDB()
	transport, received := subscribe(ctx, st, "order.paid")
	defer transport.Close()

	box, err := outbox.New(ctx, st, outbox.Config{Service: "shop"})
	check(err)

	tx, err := db.BeginTx(ctx, nil) // your own writes go in here too
	check(err)
	defer tx.Rollback()
	publisher, err := wsql.NewPublisher(tx, wsql.PublisherConfig{SchemaAdapter: box.SchemaAdapter()}, nil)
	check(err)

	paid := message.NewMessage("PAID:42", []byte(`{"total":1999}`))
	outbox.Key("42")(paid) // every option works on a stock message
	check(publisher.Publish("order.paid", paid))

	reminder := message.NewMessage("REVIEW:42", nil)
	delay.Message(reminder, delay.For(24*time.Hour)) // and so does Watermill's own delay
	check(publisher.Publish("review.due", reminder))
	check(tx.Commit())

	defer background(ctx, func(ctx context.Context) error {
		return box.Forward(ctx, transport, outbox.ForwardConfig{}) // until ctx ends
	})()
	got := <-received
	fmt.Println(got.UUID, string(got.Payload))
	got.Ack()
	// Output: PAID:42 {"total":1999}
}
