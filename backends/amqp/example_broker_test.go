//go:build integration

package amqp_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends/amqp"
)

// The backend is a Watermill publisher and subscriber.
func Example() {
	backend, err := amqp.New(amqp.Config{URLs: []string{os.Getenv("AMQP_URL")}, Group: "example"})
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	messages, err := backend.Subscribe(context.Background(), "example.paid")
	if err != nil {
		log.Panic(err)
	}
	if err := backend.Publish("example.paid", message.NewMessage("ORDER:1", []byte("paid"))); err != nil {
		log.Panic(err)
	}
	msg := <-messages
	msg.Ack()
	fmt.Println(msg.UUID, string(msg.Payload))
	// Output: ORDER:1 paid
}
