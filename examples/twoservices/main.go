// Twoservices runs an orders service and a payments service, each on a database of its own, and
// follows two orders through both.
//
//	go run ./examples/twoservices                    # over a shared SQL bus
//	go run ./examples/twoservices -amqp "$AMQP_URL"  # over RabbitMQ
//
// They share a process only to be easy to run: nothing but the transport connects them.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/router"
)

func main() {
	broker := flag.String("amqp", "", "the `URL` of a RabbitMQ to use instead of the SQL bus")
	flag.Parse()
	if err := run(context.Background(), *broker, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type service struct {
	db     *sql.DB
	router *router.Router
}

func run(ctx context.Context, broker string, out io.Writer) error {
	dir, err := os.MkdirTemp("", "twoservices")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	transport := router.TransportConfig{Kind: "sql", Driver: "sqlite", DSN: filepath.Join(dir, "bus.db")}
	if broker != "" {
		transport = router.TransportConfig{Kind: "amqp", URL: broker}
	}
	services := map[string]service{}
	for _, name := range []string{"orders", "payments"} {
		cfg := router.Config{Service: name, Transport: transport, Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, name+".db")}}
		db, err := cfg.Database.Open()
		if err != nil {
			return err
		}
		defer db.Close()
		r, err := router.New(ctx, cfg, db)
		if err != nil {
			return err
		}
		services[name] = service{db, r}
	}
	shop, err := newOrders(ctx, services["orders"])
	if err != nil {
		return err
	}
	if _, err := newPayments(ctx, services["payments"]); err != nil {
		return err
	}

	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range services {
		group.Go(func() error { return s.router.Run(ctx) })
	}
	group.Go(func() error {
		defer stop()
		return errors.Join(buy(ctx, shop, order{"book", 25_00}, out), buy(ctx, shop, order{"piano", 9000_00}, out))
	})
	return group.Wait()
}

// buy places an order and waits for its outcome, as a customer's page would.
func buy(ctx context.Context, shop orders, o order, out io.Writer) error {
	if err := shop.place(ctx, o); err != nil {
		return err
	}
	for ; ; time.Sleep(20 * time.Millisecond) {
		state, err := shop.state(ctx, o.ID)
		if err != nil {
			return fmt.Errorf("wait for the payment of %s: %w", o.ID, err)
		}
		if state == "captured" || state == "declined" {
			_, err := fmt.Fprintln(out, o.ID, state)
			return err
		}
	}
}
