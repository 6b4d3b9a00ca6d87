package kafka_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/kafka"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// The backend is a Watermill publisher and subscriber.
func Example() {
	ctx := context.Background()
	backend, err := kafka.Transport.New(backends.Settings{URLs: []string{"kafka://127.0.0.1:9092"}, Service: "inventory"})
	check(err)
	defer backend.Close()

	messages, err := backend.Subscribe(ctx, "order.paid")
	check(err)
	check(backend.Publish("order.paid", message.NewMessage("ORDER:1", []byte("paid"))))

	msg := <-messages
	fmt.Println(msg.UUID)
	msg.Ack()
}
