package amqp_test

import (
	"fmt"
	"log"

	"github.com/millrace-go/millrace/backends/amqp"
)

// New checks the configuration and does not connect, so a service starts while the broker is down.
func ExampleNew() {
	cfg := amqp.Config{
		URLs: []string{"amqps://shop:secret@rabbit1.example.com/", "amqps://shop:secret@rabbit2.example.com/"},
		Topics: map[string]amqp.Topic{
			"order.paid": {Exchange: "orders", RoutingKey: "order.paid", Existing: true},
		},
		Queues: map[string]amqp.Queue{
			"inventory": {Name: "inventory.paid", Existing: true},
		},
	}
	backend, err := amqp.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	cfg.QueueType = "stream"
	_, err = amqp.New(cfg)
	fmt.Println(err)
	// Output: amqp: queue_type must be one of quorum, classic
}
