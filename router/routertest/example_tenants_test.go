package routertest_test

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func ExampleHarness_Advance_tenants() {
	t := new(recorder) // in a test, its *testing.T
	defer t.finish()

	oneAMinute := router.TenantConfig{Rate: 1.0 / 60}
	h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"partner": {PerTenant: oneAMinute}}})
	start := h.Now()
	Placed.HandleExternal(h.Router, "partner", func(ctx context.Context, o Order) error {
		fmt.Println(h.Now().Sub(start).Round(time.Second), router.Message(ctx).Tenant, o.ID)
		return nil
	})

	for _, id := range []string{"a1", "a2", "a3"} {
		routertest.Deliver(h, Placed, Order{ID: id}, outbox.Tenant("acme"))
	}
	routertest.Deliver(h, Placed, Order{ID: "b1"}, outbox.Tenant("bob"))
	h.Advance(time.Hour)
	// Output:
	// 0s acme a1
	// 0s bob b1
	// 1m0s acme a2
	// 2m0s acme a3
}

func ExampleHarness_RunUntilIdle_batch() {
	t := new(recorder) // in a test, its *testing.T
	defer t.finish()

	h := routertest.New(t, router.Config{})
	total := 0
	Placed.HandleBatch(h.Router, "report", func(_ context.Context, _ *sql.Tx, orders []Order) error {
		total += len(orders) // one bulk insert would go here
		return nil
	})
	for _, id := range []string{"1", "2", "1"} {
		routertest.Deliver(h, Placed, Order{ID: id}, outbox.ID(id))
	}
	h.RunUntilIdle()
	fmt.Println(total, "orders")
	// Output: 2 orders
}
