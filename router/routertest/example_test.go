package routertest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

type Order struct {
	ID       string
	Quantity int
}

var (
	Placed  = router.NewTopic[Order]("order.placed")
	Overdue = router.NewTopic[Order]("order.overdue")
)

// register is the code under test.
func register(r *router.Router) {
	Placed.Handle(r, "timer", func(ctx context.Context, tx *sql.Tx, o Order) error {
		if o.Quantity <= 0 {
			return middleware.Permanent(errors.New("bad quantity"))
		}
		return Overdue.Publish(ctx, r, tx, o, outbox.After(30*time.Minute))
	})
}

func Example() {
	t := new(recorder) // in a test, its *testing.T
	defer t.finish()

	h := routertest.New(t, router.Config{})
	register(h.Router)

	routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 2})
	routertest.Deliver(h, Placed, Order{ID: "B", Quantity: 0})
	h.Duplicate()
	fmt.Println("at first:", routertest.Published(h, Overdue))

	h.Advance(31 * time.Minute)
	fmt.Println("later:", routertest.Published(h, Overdue))
	fmt.Println("poison:", h.RequirePoison("timer", "quantity").Error)
	// Output:
	// at first: []
	// later: [{A 2}]
	// poison: bad quantity
}
