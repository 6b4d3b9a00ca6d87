package eventbus_test

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/examples/watermill/eventbus"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
)

func TestEventBusSendsWhatCommits(t *testing.T) {
	in := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	in.Do("CREATE TABLE payments (id BIGINT PRIMARY KEY CHECK (id > 0))")
	box, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: "shop"})
	require.NoError(t, err)
	bus, err := eventbus.New(box)
	require.NoError(t, err)
	require.ErrorContains(t, eventbus.Pay(t.Context(), in.Pool, bus, -1), "CHECK", "the insert fails after the publish")
	require.NoError(t, eventbus.Pay(t.Context(), in.Pool, bus, 7))

	pubSub := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	events := process(t, in, pubSub)
	in.Go(func(ctx context.Context) error {
		transport := backends.Wrap(pubSub, func(backends.Subscription) (message.Subscriber, error) { return pubSub, nil })
		defer transport.Close()
		return box.Forward(ctx, transport, outbox.ForwardConfig{})
	})
	require.Equal(t, eventbus.OrderPaid{ID: 7}, testenv.Receive(t, events))
	in.Stored().Queued().Await(0)
	require.Equal(t, 1, in.Stored().Sent().Count(), "nothing else was sent")
}

// process runs a stock event processor.
func process(t *testing.T, in *teststore.Instance, subscriber message.Subscriber) <-chan eventbus.OrderPaid {
	r, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	processor, err := cqrs.NewEventProcessorWithConfig(r, cqrs.EventProcessorConfig{
		Marshaler:              eventbus.Marshaler,
		GenerateSubscribeTopic: func(p cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return p.EventName, nil },
		SubscriberConstructor: func(cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			return subscriber, nil
		},
	})
	require.NoError(t, err)
	events := make(chan eventbus.OrderPaid, 2)
	require.NoError(t, processor.AddHandlers(cqrs.NewEventHandler("shipping", func(_ context.Context, e *eventbus.OrderPaid) error {
		events <- *e
		return nil
	})))
	in.Go(r.Run)
	testenv.Receive(t, r.Running())
	return events
}
