package backends_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/millrace-go/millrace/backends"
)

func ExampleWrap() {
	pubSub := gochannel.NewGoChannel(gochannel.Config{}, nil)
	backend := backends.Wrap(pubSub, func(sub backends.Subscription) (message.Subscriber, error) {
		if sub.Ordered {
			return nil, fmt.Errorf("%w: Go channels keep no order", backends.ErrRefused)
		}
		// With a broker, make a subscriber whose consumer group is sub.Service + "/" + sub.Handler.
		return pubSub, nil
	})

	ctx := context.Background()
	messages, err := backend.Consume(ctx, backends.Subscription{Service: "shop", Handler: "inventory", Topic: "order.paid"})
	if err != nil {
		log.Fatal(err)
	}
	answers := backend.Send(ctx, []backends.Outgoing{{Topic: "order.paid", Message: message.NewMessage("ORDER:1", nil)}})

	msg := <-messages
	msg.Ack()
	fmt.Println(msg.UUID, answers, backend.Close())
	// Output: ORDER:1 [<nil>] <nil>
}
