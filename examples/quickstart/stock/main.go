// Stock is the second program of docs/getting-started.md: a service with a config file and a
// handler that can fail.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"

	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

var placed = router.NewTopic[string]("order.placed")

func main() {
	order := flag.String("order", "", "place an order with this id")
	restock := flag.Int("restock", 0, "add this many to the stock")
	flag.Parse()
	if err := run(*order, *restock); err != nil {
		log.Fatal(err)
	}
}

func run(order string, restock int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cfg, err := router.LoadConfig("millrace.yaml")
	if err != nil {
		return err
	}
	db, err := cfg.Database.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	r, err := router.New(ctx, cfg, db)
	if err != nil {
		return err
	}
	placed.Handle(r, "inventory", deduct)

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	_, err = tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS stock AS SELECT 0 AS units;
		UPDATE stock SET units = units + ?`, restock)
	if err == nil && order != "" {
		err = placed.Publish(ctx, r, tx, order, outbox.ID(order))
	}
	if err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return r.Run(ctx)
}

func deduct(ctx context.Context, tx *sql.Tx, order string) error {
	var left int
	if err := tx.QueryRowContext(ctx, "UPDATE stock SET units = units - 1 RETURNING units").Scan(&left); err != nil {
		return err
	}
	if left < 0 {
		return errors.New("out of stock") // the update is rolled back
	}
	log.Printf("shipped %s, %d left", order, left)
	return nil
}
