// Demo runs a small shop through a day of payments and mishaps, and then checks its books.
//
//	demo [--config FILE] [--orders N] [--payment-timeout D] [--console ADDR] [--monitor ADDR]
//
// With no config it needs no server. It exits non-zero if any effect is missing or doubled.
//
// The code to learn from is in shop.go, checkout.go and handlers.go. The other files play the customers, the
// providers, the operator and the auditor.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/router"
)

//go:embed sqlite.yaml
var builtInConfig []byte

type options struct {
	config, console, monitor string
	orders                   int
	paymentTimeout, patience time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.config, "config", "", "Millrace config `file` (default: SQLite in a temporary directory)")
	flag.StringVar(&o.console, "console", "", "serve the operator's console on an `address` such as :8377, print a link that signs in, and keep trading until interrupted")
	flag.StringVar(&o.monitor, "monitor", "", "serve /metrics, /livez and /readyz on an `address` such as :9090, and keep trading until interrupted")
	flag.IntVar(&o.orders, "orders", 100, "how many orders to place")
	flag.DurationVar(&o.paymentTimeout, "payment-timeout", 3*time.Second, "how long an order waits for its payment; a real shop would say 30m")
	flag.DurationVar(&o.patience, "patience", 30*time.Second, "how long past the payment timeout to wait when nothing moves")
	flag.Parse()
	if flag.NArg() > 0 || o.orders < 1 || o.paymentTimeout <= 0 || o.patience <= 0 {
		fmt.Fprintln(os.Stderr, "demo: give only flags, and numbers above 0")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if err := run(ctx, o, os.Stdout, log); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer, log *slog.Logger) error {
	dir, err := os.MkdirTemp("", "millrace-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cfg, err := loadConfig(o.config, dir)
	if err != nil {
		return err
	}
	db, err := cfg.Database.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(32)
	if cfg.Database.Driver == "sqlite" {
		db.SetMaxOpenConns(1) // it has one writer, and a queue for the connection is fairer than its lock
	}

	s := &shop{db: database{db, cfg.Database.Driver}, paymentTimeout: o.paymentTimeout, events: &events{}}
	s.provider = &provider{s.db, s.events}
	if err := s.db.createTables(ctx); err != nil {
		return err
	}
	if s.router, err = router.New(ctx, cfg, db, router.WithLogger(log), router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport)); err != nil {
		return err
	}
	s.register()

	d := day{s, strings.ToLower(rand.Text()[:8])}
	fmt.Fprintf(out, "Run %s: %d orders on %s, over the %s transport. One message is meant to become poison.\n\n",
		d.name, o.orders, cfg.Database.Driver, cmp.Or(cfg.Transport.Kind, "sql"))
	runRouter := s.router.Run
	if o.monitor != "" {
		listener, err := net.Listen("tcp", o.monitor)
		if err != nil {
			return errors.Join(err, s.router.Close())
		}
		fmt.Fprintf(out, "The metrics are at http://%s/metrics\n\n", listener.Addr())
		runRouter = func(ctx context.Context) error { return serve(ctx, s.router, listener) }
	}
	return whileRunning(ctx, s.router, runRouter, func(ctx context.Context) error {
		if o.console != "" {
			return d.tradeWithConsole(ctx, o, out, log)
		}
		if o.monitor != "" {
			return d.tradeAndStayOpen(ctx, o, out, "Orders keep coming.")
		}
		return d.trade(ctx, o, out)
	})
}

// whileRunning calls work once the router is up, and stops the router after it.
func whileRunning(ctx context.Context, r *router.Router, runRouter, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return runRouter(ctx) })
	group.Go(func() error {
		defer stop()
		select {
		case <-r.Running():
		case <-ctx.Done():
		}
		return work(ctx)
	})
	return group.Wait()
}

// loadConfig reads a file, or else the built-in config with a database in dir.
func loadConfig(file, dir string) (router.Config, error) {
	// A config may not name an unset variable, and the demo can do without Redis.
	if err := os.Setenv("REDIS_URL", os.Getenv("REDIS_URL")); err != nil {
		return router.Config{}, err
	}
	if file != "" {
		return router.LoadConfig(file)
	}
	file = filepath.Join(dir, "sqlite.yaml")
	if err := os.WriteFile(file, builtInConfig, 0o600); err != nil {
		return router.Config{}, err
	}
	cfg, err := router.LoadConfig(file)
	cfg.Database.DSN = filepath.Join(dir, "shop.db") + "?_pragma=synchronous(off)" // the file is thrown away
	return cfg, err
}
