package recipes_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/examples/recipes"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

// stubGateway gives every request the same status, and counts them by their idempotency key.
type stubGateway struct {
	*httptest.Server
	mu             sync.Mutex
	status         int
	calls, charges map[string]int
}

func (g *stubGateway) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := req.Header.Get("Idempotency-Key")
	if g.calls[key]++; g.status == http.StatusOK {
		g.charges[key]++
	}
	w.Header().Set("Retry-After", "120")
	w.WriteHeader(g.status)
}

func (g *stubGateway) answer(status int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.status = status
}

type counts struct{ calls, keys, charges int }

func (g *stubGateway) counts() (c counts) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for key, n := range g.calls {
		c = counts{c.calls + n, c.keys + 1, c.charges + g.charges[key]}
	}
	return c
}

func newGateway(t *testing.T) (*routertest.Harness, *stubGateway) {
	t.Parallel()
	g := &stubGateway{status: http.StatusOK, calls: map[string]int{}, charges: map[string]int{}}
	g.Server = httptest.NewServer(g)
	t.Cleanup(g.Close)
	h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{
		"charge": {Rate: 20, Breaker: router.BreakerConfig{Failures: 10, Probe: 5 * time.Second}},
	}})
	recipes.ChargeThrough(h.Router, g.URL)
	return h, g
}

var charge = recipes.Charge{Order: "A", Cents: 1999}

func TestAThrottledChargeWaitsAsLongAsTheGatewayAsks(t *testing.T) {
	h, gateway := newGateway(t)
	gateway.answer(http.StatusTooManyRequests)
	routertest.Deliver(h, recipes.ChargeDue, charge)
	h.Advance(21 * time.Minute) // longer than all attempts would last
	h.RequireNoPoison()
	require.Equal(t, counts{calls: 11, keys: 1}, gateway.counts())

	gateway.answer(http.StatusOK)
	h.Advance(2 * time.Minute)
	require.Equal(t, counts{calls: 12, keys: 1, charges: 1}, gateway.counts())
}

func TestABacklogOfChargesKeepsToTheRate(t *testing.T) {
	h, gateway := newGateway(t)
	started := h.Now()
	for range 60 {
		routertest.Deliver(h, recipes.ChargeDue, charge)
	}
	h.Advance(time.Second)
	require.LessOrEqual(t, float64(gateway.counts().calls), 24*h.Now().Sub(started).Seconds())
	h.Advance(3 * time.Second)
	require.Equal(t, counts{calls: 60, keys: 60, charges: 60}, gateway.counts())
}

func TestAChargeOutlastsAnOutageOfTheGateway(t *testing.T) {
	h, gateway := newGateway(t)
	gateway.answer(http.StatusServiceUnavailable)
	routertest.Deliver(h, recipes.ChargeDue, charge)
	h.Advance(16 * time.Minute)
	h.RequireNoPoison()

	gateway.answer(http.StatusOK)
	h.Advance(15 * time.Second)
	got := gateway.counts()
	require.Equal(t, counts{calls: got.calls, keys: 1, charges: 1}, got)
}

func TestAGatewayThatCannotBeReachedOpensTheBreaker(t *testing.T) {
	h, gateway := newGateway(t)
	gateway.Close()
	routertest.Deliver(h, recipes.ChargeDue, charge)
	h.Advance(time.Minute)
	h.RequireNoPoison()
	status, err := h.Router.Admin().Status(t.Context())
	require.NoError(t, err)
	require.NotNil(t, status.Handlers[0].Breaker)
}

func TestADeclinedChargeIsNotTriedAgain(t *testing.T) {
	h, gateway := newGateway(t)
	gateway.answer(http.StatusPaymentRequired)
	routertest.Deliver(h, recipes.ChargeDue, charge)
	h.RequirePoison("charge", "status 402")
	require.Equal(t, counts{calls: 1, keys: 1}, gateway.counts())
}
