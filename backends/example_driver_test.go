package backends_test

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
)

// onChannel is a backend whose whole transport is one Go channel.
func onChannel(queue chan *message.Message) backends.Backend {
	return backends.NewCore(nil, backends.Driver{
		Name:    "channel",
		Declare: func(context.Context, backends.Subscription) error { return nil },
		Send: func(_ context.Context, parcels []*backends.Parcel) {
			for _, p := range parcels {
				select {
				case queue <- p.Message.Copy():
					p.Answer(nil)
				default:
					p.Answer(backends.ErrFull)
				}
			}
		},
		Consumer: func(w *backends.Window) (backends.Session, error) {
			return func(ctx context.Context) error {
				for share := w.Open(ctx); ; {
					select {
					case msg := <-queue:
						share.Deliver(backends.Delivery{Message: msg, Repeat: true, Settle: func(bool) {
							// Tell the broker here whether it was acked. A channel has nothing to be told.
						}})
					case <-ctx.Done():
						return nil
					}
				}
			}, nil
		},
	})
}

func ExampleNewCore() {
	backend := onChannel(make(chan *message.Message, 1))
	defer backend.Close()
	fmt.Println(backend.Publish("order.paid", message.NewMessage("ORDER:1", nil), message.NewMessage("ORDER:2", nil)))

	messages, _ := backend.Subscribe(context.Background(), "order.paid")
	(<-messages).Nack()
	fmt.Println((<-messages).UUID)
	// Output:
	// the transport is full
	// ORDER:1
}
