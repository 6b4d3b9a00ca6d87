package router_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// One customer's import of a thousand orders does not hold up the order of another.
func ExampleTopic_Publish_tenants() {
	a := newApp()
	r := a.Router
	pay := func(customer string, order Order) {
		a.commit(func(ctx context.Context, tx *sql.Tx) error {
			return Paid.Publish(ctx, r, tx, order, outbox.Tenant(customer))
		})
	}
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		for i := range 1000 {
			must(Paid.Publish(ctx, r, tx, Order{ID: fmt.Sprint(i)}, outbox.Tenant("acme")))
		}
		return nil
	})
	pay("bob", Order{ID: "only"})

	Paid.Handle(r, "invoice", func(ctx context.Context, _ *sql.Tx, o Order) error {
		if o.ID == "only" || o.ID == "999" {
			a.said <- router.Message(ctx).Tenant + " " + o.ID
		}
		return nil
	})
	a.print(2)
	// Output:
	// bob only
	// acme 999
}

func ExampleTopic_HandleBatch() {
	type View struct{ Page string }
	Seen := router.NewTopic[View]("page.seen")
	a := newApp()
	r := a.Router
	_, err := a.db.Exec("CREATE TABLE views (page TEXT)")
	must(err)

	Seen.HandleBatch(r, "analytics", func(ctx context.Context, tx *sql.Tx, views []View) error {
		rows, err := json.Marshal(views)
		if err == nil {
			_, err = tx.ExecContext(ctx, "INSERT INTO views (page) SELECT value ->> 'Page' FROM json_each($1)", string(rows))
		}
		return err
	})

	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		for _, page := range []string{"home", "cart", "home"} { // the last one is a duplicate
			must(Seen.Publish(ctx, r, tx, View{page}, outbox.ID(page)))
		}
		return Seen.Publish(ctx, r, tx, View{"thanks"})
	})
	go func() {
		var pages string
		for ; len(pages) < len("cart home thanks"); time.Sleep(10 * time.Millisecond) {
			must(a.db.QueryRow("SELECT COALESCE(group_concat(page, ' ' ORDER BY page), '') FROM views").Scan(&pages))
		}
		a.said <- pages
	}()
	a.print(1)
	// Output: cart home thanks
}
