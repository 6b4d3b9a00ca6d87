package rocketmq_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// The backend is a Watermill publisher and subscriber, and works without the router.
func Example() {
	ctx := context.Background()
	backend, err := rocketmq.Transport.New(backends.Settings{URLs: []string{os.Getenv("ROCKETMQ_URL")}, Service: "inventory"})
	check(err)
	defer backend.Close()

	messages, err := backend.Subscribe(ctx, "order.paid")
	check(err)
	check(backend.Publish("order.paid", message.NewMessage("ORDER:1", []byte("paid"))))

	msg := <-messages
	fmt.Println(msg.UUID)
	msg.Ack()
}
