// Quickstart publishes a message in one transaction and handles it in another.
package main

import (
	"context"
	"database/sql"
	"log"

	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/router"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite", DSN: "shop.db"}}
	db, err := cfg.Database.Open()
	check(err)
	r, err := router.New(ctx, cfg, db)
	check(err)

	paid := router.NewTopic[string]("order.paid")
	paid.Handle(r, "shipping", func(_ context.Context, _ *sql.Tx, order string) error {
		log.Println("shipping", order) // what you write in the handler's transaction takes effect once
		stop()                         // Run lets this handler commit, then returns
		return nil
	})

	tx, err := db.BeginTx(ctx, nil) // your own writes go in here too
	check(err)
	check(paid.Publish(ctx, r, tx, "order 42")) // sent if and only if tx commits
	check(tx.Commit())
	check(r.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
