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

func ExampleSentEarlier() {
	t := new(recorder) // in a test, its *testing.T
	defer t.finish()

	const day = 24 * time.Hour
	h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"report": {Backfill: 3 * day}}})
	Placed.Handle(h.Router, "report", func(_ context.Context, _ *sql.Tx, o Order) error {
		fmt.Println("report got", o.ID)
		return nil
	}, router.Ordered(), router.Tags("web"))

	ann, web := outbox.Key("ann"), outbox.Tag("web")
	routertest.SentEarlier(h, 5*day, Placed, Order{ID: "too old"}, ann, web)
	routertest.SentEarlier(h, 2*day, Placed, Order{ID: "first"}, ann, web)
	routertest.SentEarlier(h, day, Placed, Order{ID: "by phone"}, ann, outbox.Tag("phone"))
	routertest.SentEarlier(h, time.Hour, Placed, Order{ID: "second"}, ann, web)
	routertest.Deliver(h, Placed, Order{ID: "live"}, ann, web)
	// Output:
	// report got first
	// report got second
	// report got live
}
