package routertest_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func registerCharge(r *router.Router, callGateway func(context.Context, Order) (status int)) {
	Placed.HandleExternal(r, "charge", func(ctx context.Context, o Order) error {
		switch status := callGateway(ctx, o); status {
		case http.StatusOK:
			return nil
		case http.StatusTooManyRequests:
			return middleware.NotNow(errors.New("the gateway is throttling"), 30*time.Second)
		case http.StatusServiceUnavailable:
			return middleware.Outage(errors.New("the gateway is down"))
		case http.StatusPaymentRequired:
			return middleware.Permanent(errors.New("the card was declined"))
		default:
			return errors.New(http.StatusText(status))
		}
	})
}

func TestAGatewayThatThrottlesAndFails(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{
		"charge": {Rate: 20, Breaker: router.BreakerConfig{Failures: 10, Probe: 5 * time.Second}},
	}})
	status, last := http.StatusTooManyRequests, 0
	registerCharge(h.Router, func(context.Context, Order) int { last = status; return status })

	routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 1})
	h.Advance(10 * time.Minute)
	status = http.StatusServiceUnavailable
	h.Advance(5 * time.Minute)
	h.RequireNoPoison()

	status = http.StatusOK
	h.Advance(10 * time.Second)
	require.Equal(t, http.StatusOK, last)
}
