package routertest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

var errGatewayDown = errors.New("the gateway is down")

// gateway is what a handler calls. It fails with err.
type gateway struct {
	err            error
	calls, charges atomic.Int64
}

func newGateway(t *testing.T, cfg router.HandlerConfig, err error) (*routertest.Harness, *gateway) {
	t.Parallel()
	h, g := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"charge": cfg}}), &gateway{err: err}
	Placed.HandleExternal(h.Router, "charge", func(context.Context, Order) error {
		if g.calls.Add(1); g.err == nil {
			g.charges.Add(1)
		}
		return g.err
	})
	return h, g
}

func deliverOrders(h *routertest.Harness, n int) {
	for i := range n {
		routertest.Deliver(h, Placed, Order{fmt.Sprint(i), 1})
	}
}

func TestAnOutagePlaysOnTheClock(t *testing.T) {
	h, g := newGateway(t, router.HandlerConfig{}, middleware.Outage(errGatewayDown))
	deliverOrders(h, 1)
	assert.EqualValues(t, 6, g.calls.Load(), "the first five waits have no pause")
	h.Advance(25 * time.Second)
	assert.EqualValues(t, 11, g.calls.Load(), "after 1, 2, 4, 8 and 10 seconds")
	g.err = nil
	h.Advance(10 * time.Second)
	assert.EqualValues(t, 1, g.charges.Load())
	h.RequireNoPoison()
}

func TestNotNowPlaysOnTheClock(t *testing.T) {
	h, g := newGateway(t, router.HandlerConfig{}, middleware.NotNow(errors.New("429"), time.Minute))
	deliverOrders(h, 1)
	h.Advance(20*time.Minute - time.Second)
	assert.EqualValues(t, 20, g.calls.Load())
	g.err = nil
	h.Advance(time.Second)
	assert.EqualValues(t, 1, g.charges.Load())
	h.RequireNoPoison()
}

func TestARatePlaysOnTheClock(t *testing.T) {
	h, g := newGateway(t, router.HandlerConfig{Rate: 2}, nil)
	deliverOrders(h, 10)
	assert.EqualValues(t, 1, g.charges.Load())
	h.Advance(2 * time.Second)
	assert.EqualValues(t, 5, g.charges.Load())
	h.Advance(time.Hour)
	assert.EqualValues(t, 10, g.charges.Load())
}

func TestABreakerPlaysOnTheClock(t *testing.T) {
	h, g := newGateway(t, router.HandlerConfig{Breaker: router.BreakerConfig{Failures: 2, Probe: time.Minute}}, errGatewayDown)
	deliverOrders(h, 3)
	assert.EqualValues(t, 2, g.calls.Load())
	h.Advance(30 * time.Minute)
	assert.EqualValues(t, 32, g.calls.Load())
	h.RequireNoPoison()
	g.err = nil
	h.Advance(time.Minute)
	assert.EqualValues(t, 3, g.charges.Load())
}

func TestAMessagesOwnFaultOrAWaitOpensNoBreaker(t *testing.T) {
	for name, err := range map[string]error{"permanent": middleware.Permanent(errGatewayDown), "not now": middleware.NotNow(nil, time.Hour)} {
		t.Run(name, func(t *testing.T) {
			h, g := newGateway(t, router.HandlerConfig{Breaker: router.BreakerConfig{Failures: 2}}, err)
			deliverOrders(h, 4)
			assert.EqualValues(t, 4, g.calls.Load())
		})
	}
}

func TestADuplicateClosesNoBreaker(t *testing.T) {
	h, g := newGateway(t, router.HandlerConfig{Breaker: router.BreakerConfig{Failures: 1, Probe: time.Minute}}, nil)
	deliverOrders(h, 1)
	g.err = middleware.Outage(errGatewayDown)
	deliverOrders(h, 1)
	h.Duplicate()
	h.Advance(5 * time.Minute)
	assert.EqualValues(t, 7, g.calls.Load(), "one probe a minute reaches the gateway")
}

// sealed is a codec whose key service can be down.
type sealed struct{ down *error }

func (sealed) ContentType() string             { return "" }
func (sealed) Marshal(o Order) ([]byte, error) { return json.Marshal(o) }
func (c sealed) Unmarshal(payload []byte) (o Order, err error) {
	if *c.down != nil {
		return o, *c.down
	}
	return o, json.Unmarshal(payload, &o)
}

func TestAnOutageOfACodecOrAnUpcasterWaits(t *testing.T) {
	t.Parallel()
	down := middleware.Outage(errors.New("the key service is down"))
	h := routertest.New(t, router.Config{})
	var handled atomic.Int64
	count := func(context.Context, Order) error { handled.Add(1); return nil }
	Placed.WithCodec(sealed{&down}).HandleExternal(h.Router, "codec", count)
	Placed.WithVersion(2, func(payload []byte) ([]byte, error) { return payload, down }).HandleExternal(h.Router, "upcaster", count)
	deliverOrders(h, 1)
	h.Advance(time.Minute)
	h.RequireNoPoison()
	require.Zero(t, handled.Load())
	down = nil
	h.Advance(10 * time.Second)
	assert.EqualValues(t, 2, handled.Load())
}
