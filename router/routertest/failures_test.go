package routertest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestFailuresSayWhy(t *testing.T) {
	t.Parallel()
	good, bad := Order{"A", 1}, Order{"B", 0}
	stuck := func(opts ...router.HandlerOption) func(*routertest.Harness) {
		return func(h *routertest.Harness) {
			Placed.HandleExternal(h.Router, "stuck", func(ctx context.Context, _ Order) error {
				<-ctx.Done()
				return ctx.Err()
			}, opts...)
			h.RunUntilIdle()
			h.SetPatience(time.Second)
			routertest.Deliver(h, Placed, good)
		}
	}
	for name, c := range map[string]struct {
		test func(h *routertest.Harness)
		want []string
	}{
		"not due yet": {func(h *routertest.Harness) {
			routertest.Deliver(h, Placed, good)
			h.Advance(10 * time.Minute)
			routertest.RequirePublished(h, Overdue, good)
		}, []string{`missing:    [{"ID":"A","Quantity":1}]`, "waiting: order.overdue", "due in 20m0s"}},
		"published twice": {func(h *routertest.Harness) {
			routertest.Deliver(h, Placed, good)
			routertest.Deliver(h, Placed, good)
			h.Advance(time.Hour)
			routertest.RequirePublished(h, Overdue, good)
		}, []string{"missing:    none", `unexpected: [{"ID":"A","Quantity":1}]`}},
		"poison": {func(h *routertest.Harness) {
			routertest.Deliver(h, Placed, bad, outbox.ID("b"))
			h.RequireNoPoison()
		}, []string{`poison: order.placed "b" of handler "timer", failed: bad quantity`}},
		"other poison": {func(h *routertest.Harness) {
			routertest.Deliver(h, Placed, bad)
			h.RequirePoison("timer", "no stock")
		}, []string{`no poison whose error contains "no stock"`, "bad quantity"}},
		"not poison yet": {func(h *routertest.Harness) {
			Placed.HandleExternal(h.Router, "sms", func(context.Context, Order) error { return errors.New("no signal") })
			routertest.Deliver(h, Placed, bad)
			h.RequirePoison("sms", "")
		}, []string{"handler/test/sms, due in 5m0s; attempt 3 failed: no signal"}},
		"never idle":                 {stuck(), []string{"still busy after 1s", `running: handler "stuck"`}},
		"never idle, from the queue": {stuck(router.Ordered(), router.AllowKeyless()), []string{"still busy after 1s", `running: handler "stuck"`}},
		"outage":                     {func(h *routertest.Harness) { h.Outage(); routertest.RequirePublished(h, Overdue, good) }, []string{"the transport is down"}},
		"no handler":                 {func(h *routertest.Harness) { routertest.Deliver(h, Overdue, good) }, []string{`no handler takes topic "order.overdue"`, `["order.placed"]`}},
		"delayed":                    {func(h *routertest.Harness) { routertest.Deliver(h, Placed, good, outbox.After(time.Hour)) }, []string{"takes no delay"}},
		"name taken":                 {func(h *routertest.Harness) { register(h.Router); h.RunUntilIdle() }, []string{"did not start", "the name is taken"}},
		"misspelt crash":             {func(h *routertest.Harness) { h.CrashBeforeAck("timr") }, []string{`no handler "timr"`, `["timer"]`}},
		"unused crash":               {func(h *routertest.Harness) { h.CrashBeforeAck("timer") }, []string{"the crash was not tested"}},
		"empty duplicate":            {(*routertest.Harness).Duplicate, []string{"no message to duplicate"}},
		"backwards":                  {func(h *routertest.Harness) { h.Advance(-time.Second) }, []string{"cannot go back"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failure := failureOf(func(t testing.TB) {
				h := routertest.New(t, router.Config{})
				register(h.Router)
				c.test(h)
			})
			for _, want := range c.want {
				assert.Contains(t, failure, want)
			}
		})
	}
}
