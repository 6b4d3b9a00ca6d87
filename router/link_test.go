//go:build integration

package router_test

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// linked returns a shop whose link to the broker can fail. No heartbeat comes to the rescue.
func linked(t *testing.T) (*shop, *testenv.Link) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "amqp")
	url, link := testenv.LinkAMQP(s)
	s.Config.Transport.URL = url + "?heartbeat=600"
	return s, link
}

// Modelled on https://github.com/rabbitmq/amqp091-go/issues/178
func TestAStalledBrokerHoldsUpNeitherASendNorAStop(t *testing.T) {
	s, link := linked(t)
	start := func() (*router.Router, func()) {
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		return r, s.Start(r)
	}
	r, stop := start()
	s.Publish(r, 0)
	s.Expect("stock", 0)
	s.Stored().Queued().Await(0)

	link.Stall()
	s.Publish(r, 1)
	s.Stored().Queued().Claimed().AwaitAtLeast(1)
	routes := make(chan middleware.Route, 1)
	go func() {
		ctx, cancel := context.WithTimeout(s.Context(), 200*time.Millisecond)
		defer cancel()
		route, err := s.Topic.Send(ctx, r, event{N: 2})
		assert.NoError(s, err)
		routes <- route
	}()
	require.Equal(s, middleware.ViaOutbox, testenv.Receive(s, routes))
	stop()
	require.Equal(s, 2, s.Stored().Queued().Count())

	link.Cut() // what was stuck in it never arrives
	link.Heal()
	r, _ = start()
	s.Expect("stock", 0, 1, 2)
	s.AwaitPoison(r, poison.Open, 0)
}

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/65
func TestTypedHeadersReachTheHandlerOnARedelivery(t *testing.T) {
	s, link := linked(t)
	r, seen := s.Router(), make(chan message.Metadata, 2)
	s.Topic.HandleExternal(r, "sms", func(ctx context.Context, e event) error {
		if e.N == 0 {
			return nil
		}
		metadata := router.Message(ctx).Metadata
		seen <- metadata
		if metadata["x-delivery-count"] != "1" {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	s.Start(r)
	// Until its first poll a handler moves messages into its queue, and the broker never redelivers those.
	s.Publish(r, 0)
	awaitHandled(s, 1)
	require.NoError(s, plainChannel(s).PublishWithContext(s.Context(), s.Topic.Name(), "", true, false, amqp091.Publishing{
		MessageId: "foreign", Body: []byte(`{"n":1}`),
		Headers: amqp091.Table{"count": int32(3), "route": []any{"a", int64(2)}, "user": amqp091.Table{"admin": true}},
	}))

	want := message.Metadata{"count": "3", "route": `["a",2]`, "user": `{"admin":true}`}
	require.Subset(s, testenv.Receive(s, seen), want)
	link.Cut()
	link.Heal()
	want["x-delivery-count"] = "1"
	require.Subset(s, testenv.Receive(s, seen), want)
	awaitHandled(s, 2)
	s.AwaitPoison(r, poison.Open, 0)
}
