package routertest_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

// The handler counts its arrivals outside the chain, and its runs inside.
func TestRepeatsArriveAndAreDropped(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	var arrivals, runs atomic.Int32
	count := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			arrivals.Add(1)
			return next(msg)
		}
	}
	Placed.Handle(h.Router, "stock", func(ctx context.Context, tx *sql.Tx, o Order) error {
		runs.Add(1)
		return Overdue.Publish(ctx, h.Router, tx, o)
	}, router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
		return append([]message.HandlerMiddleware{count}, c.All()...)
	}))

	h.CrashBeforeAck("stock")
	routertest.Deliver(h, Placed, Order{"A", 1})
	require.EqualValues(t, 2, arrivals.Load())
	h.Duplicate()
	require.EqualValues(t, 3, arrivals.Load())
	require.EqualValues(t, 1, runs.Load())
	routertest.RequirePublished(h, Overdue, Order{"A", 1})
}

// Promise: One effect per handler.
func TestCrashRepeatsAnExternalEffect(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	var keys []string
	Placed.HandleExternal(h.Router, "sms", func(ctx context.Context, _ Order) error {
		keys = append(keys, router.Message(ctx).IdempotencyKey)
		return nil
	})

	h.CrashBeforeAck("sms")
	routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 1})
	require.Len(t, keys, 2)            // the provider is called twice
	require.Equal(t, keys[0], keys[1]) // and can tell
}

func TestOutageHoldsMessagesBack(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	register(h.Router)

	end := h.Outage()
	routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 1})
	h.Advance(24 * time.Hour)
	routertest.RequirePublished(h, Overdue) // it waits in the outbox

	end()
	routertest.RequirePublished(h, Overdue, Order{ID: "A", Quantity: 1})
	h.RequireNoPoison()
}

func TestDirectSendsDegradeAndRecover(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	register(h.Router)
	send := func(id string, want middleware.Route) {
		route, err := Placed.Send(t.Context(), h.Router, Order{id, 1})
		require.NoError(t, err)
		require.Equal(t, want, route)
	}
	send("before the start", middleware.Direct)
	end := h.Outage()
	send("during", middleware.ViaOutbox)
	end()
	send("after", middleware.Direct)

	h.Advance(time.Hour)
	routertest.RequirePublished(h, Overdue, Order{"before the start", 1}, Order{"during", 1}, Order{"after", 1})
}

// Promise: Nothing vanishes.
func TestUndecodablePayloadIsPoison(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	register(h.Router)
	routertest.Deliver(h, router.NewTopic[[]byte](Placed.Name()), []byte("not JSON"))
	h.RequirePoison("timer", "decode the payload")
}
