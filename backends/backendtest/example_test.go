package backendtest_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// leftOpen lets many backends share one in-memory transport.
type leftOpen struct{ *gochannel.GoChannel }

func (leftOpen) Close() error { return nil }

func openOn(transport *gochannel.GoChannel) backendtest.Open {
	shared := leftOpen{transport}
	return func(*testing.T, string) backends.Backend {
		return backends.Wrap(shared, func(backends.Subscription) (message.Subscriber, error) { return shared, nil })
	}
}

func TestConformance(t *testing.T) {
	transport := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	t.Cleanup(func() { _ = transport.Close() })
	backendtest.Run(t, backendtest.Features{Short: true}, openOn(transport))
}

// The backends of one Open share a transport, which outlives each of them.
// Pass it to [backendtest.Run] from a test.
func ExampleOpen() {
	transport := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	defer transport.Close()
	open := openOn(transport)

	publisher, subscriber := open(nil, "shop"), open(nil, "inventory")
	defer subscriber.Close()
	fmt.Println(publisher.Publish("order.paid", message.NewMessage("ORDER:1", nil)), publisher.Close())

	messages, err := subscriber.Subscribe(context.Background(), "order.paid")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println((<-messages).UUID)
	// Output:
	// <nil> <nil>
	// ORDER:1
}
