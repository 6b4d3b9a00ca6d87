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
	s.cfg.Transport.URL = url + "?heartbeat=600"
	return s, link
}

func TestAStalledBrokerHoldsUpNeitherASendNorAStop(t *testing.T) {
	s, link := linked(t)
	start := func() (*router.Router, func()) {
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		return r, s.run(r)
	}
	r, stop := start()
	s.publish(r, 0)
	s.expect("stock", 0)
	s.awaitEmptyQueues()

	link.Stall()
	s.publish(r, 1)
	testenv.Eventually(s, "a send under way", func() bool { return len(s.numbers("SELECT 1 FROM millrace_queue WHERE lease > 0")) > 0 })
	routes := make(chan middleware.Route, 1)
	go func() {
		ctx, cancel := context.WithTimeout(s.Context(), 200*time.Millisecond)
		defer cancel()
		route, err := s.topic.Send(ctx, r, event{2})
		assert.NoError(s, err)
		routes <- route
	}()
	require.Equal(s, middleware.ViaOutbox, testenv.Receive(s, routes))
	stop()
	require.Len(s, s.numbers("SELECT 1 FROM millrace_queue"), 2)

	link.Cut() // what was stuck in it never arrives
	link.Heal()
	r, _ = start()
	s.expect("stock", 0, 1, 2)
	s.awaitPoison(r, poison.Open, 0)
}

func TestTypedHeadersReachTheHandlerOnARedelivery(t *testing.T) {
	s, link := linked(t)
	r, seen := s.router(), make(chan message.Metadata, 2)
	s.topic.HandleExternal(r, "sms", func(ctx context.Context, e event) error {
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
	s.run(r)
	// Until its first poll a handler moves messages into its queue, and the broker never redelivers those.
	s.publish(r, 0)
	s.awaitHandled(1)
	require.NoError(s, s.plainChannel().PublishWithContext(s.Context(), s.topic.Name(), "", true, false, amqp091.Publishing{
		MessageId: "foreign", Body: []byte(`{"n":1}`),
		Headers: amqp091.Table{"count": int32(3), "route": []any{"a", int64(2)}, "user": amqp091.Table{"admin": true}},
	}))

	want := message.Metadata{"count": "3", "route": `["a",2]`, "user": `{"admin":true}`}
	require.Subset(s, testenv.Receive(s, seen), want)
	link.Cut()
	link.Heal()
	want["x-delivery-count"] = "1"
	require.Subset(s, testenv.Receive(s, seen), want)
	s.awaitHandled(2)
	s.awaitPoison(r, poison.Open, 0)
}
