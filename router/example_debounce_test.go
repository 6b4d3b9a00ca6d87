package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Three edits of a product give one update of the search index.
func ExampleTopic_Publish_debounce() {
	type Product struct{ Cents int }
	Changed := router.NewTopic[Product]("product.changed")
	a := newApp()
	r := a.Router
	Changed.HandleExternal(r, "search-index", func(_ context.Context, p Product) error {
		a.said <- fmt.Sprint("index at ", p.Cents)
		return nil
	})

	for _, product := range []Product{{1000}, {1100}, {1200}} {
		a.commit(func(ctx context.Context, tx *sql.Tx) error {
			return Changed.Publish(ctx, r, tx, product, outbox.Debounce("product-7", time.Minute))
		})
	}

	advance(r, time.Minute+time.Second) // so that this example need not wait
	a.print(1)
	// Output: index at 1200
}
