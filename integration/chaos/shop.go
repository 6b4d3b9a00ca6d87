//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// A spec is all that a service process is told.
type spec struct {
	Service     string
	Driver, DSN string
	Brokers     []string // none means the SQL transport in the service's own database
	Redis       string
	Instance    int
	Seed        uint64

	// Lease is zero for a service that keeps every default, and whose messages never fail.
	Lease time.Duration
	// Work is how long each handler takes.
	Work time.Duration
	// Timeout is zero for the default.
	Timeout time.Duration
	// Bystander adds the handlers of a containment scenario.
	Bystander bool
	// Sagas makes some orders start a saga.
	Sagas bool
	// Tenants gives most orders to one noisy tenant, and some handlers limits.
	Tenants bool
	// Sealed encrypts the orders that have a key.
	Sealed bool
	// Readings is how many bulk messages come with each order.
	Readings int
	// Soak shortens the retention, and makes the process report its levels.
	Soak bool
	// NoHandlers makes the process only publish.
	NoHandlers bool
	// Pgx runs the router, the handlers and the checkouts on a pgx pool.
	Pgx bool

	// The sabotage that shows that the judge can fail.
	NoDedup, SendTwice, NoHealing bool
	Drop                          int64 // the id of an order that the transport loses
}

func (s spec) config() router.Config {
	cfg := router.Config{
		Service:  s.Service,
		Database: router.DatabaseConfig{Driver: s.Driver, DSN: s.DSN},
		Redis:    router.RedisConfig{URL: s.Redis},
		Lease:    s.Lease,
		Healing:  router.HealingConfig{Off: s.NoHealing},
	}
	if s.Soak {
		cfg.Retention = router.RetentionConfig{Inbox: soakInbox, History: soakHistory, Resolved: soakHistory}
	}
	if len(s.Brokers) > 0 {
		kind, _, _ := strings.Cut(s.Brokers[0], ":")
		cfg.Transport = router.TransportConfig{Kind: kind, URLs: s.Brokers}
		if kind == "postgres" {
			cfg.Transport = router.TransportConfig{Kind: "sql", Driver: kind, DSN: s.Brokers[0]}
		}
	}
	if s.Lease > 0 {
		cfg.Retry = router.RetryConfig{Attempts: 3, Initial: 10 * time.Millisecond, Later: []time.Duration{100 * time.Millisecond, 200 * time.Millisecond}}
		cfg.Handlers = map[string]router.HandlerConfig{}
		for name, concurrency := range map[string]int{ledger: 4, balance: 4, mail: 2, stats: 1, statement: 1, meter: 1} {
			h := router.HandlerConfig{Concurrency: concurrency, Timeout: s.Timeout}
			switch {
			case name == meter && s.Readings == 0:
				continue
			case name == meter:
				h.Batch = router.BatchConfig{Size: 200, Wait: 100 * time.Millisecond}
			case name == stats || name == statement && s.Driver == "postgres":
				h.Batch.Size = 20
			case s.Tenants && name == balance:
				h.PerTenant = router.TenantConfig{MaxRunning: 6, Rate: 1000}
			case s.Tenants && name == mail:
				h.MaxRunning = 3
			}
			cfg.Handlers[name] = h
		}
	}
	return cfg
}

// mostFailures leaves a message only its last attempt, so it is poison if an outage costs it one.
const mostFailures = 4

// An order is a row of the business, and the message that announces it.
type order struct {
	ID           int64
	Account, Seq int
	// Keyed orders go to the ordered handlers, and the others to the unordered ones.
	Keyed bool
	// A Reading goes only to the meter.
	Reading bool
	// Ships makes the ledger publish a message of its own.
	Ships  bool
	Delay  time.Duration
	Saga   plan
	Tenant string
	// Failures is how many attempts fail, in each handler, after they have written.
	Failures int
	// Exits and Hangs make the ledger or the balance end its process, or never return from its first run.
	Exits, Hangs bool
	// Down orders meet an outage while the trouble lasts. One that Freezes stops a process inside its transaction.
	Down, Freezes bool
}

// The business tables. Nothing in them is unique, so only Millrace stands between a message and a second effect.
const schema = `
CREATE TABLE accounts (id INT PRIMARY KEY, seq INT NOT NULL);
CREATE TABLE quota (seq INT NOT NULL);
CREATE TABLE orders (id BIGINT NOT NULL, account INT NOT NULL, seq INT NOT NULL, keyed BOOLEAN NOT NULL, ships BOOLEAN NOT NULL, reading BOOLEAN NOT NULL);
CREATE TABLE effects (id SERIAL PRIMARY KEY, handler TEXT NOT NULL, order_id BIGINT NOT NULL);
CREATE TABLE refunds (handler TEXT NOT NULL, order_id BIGINT NOT NULL, cause TEXT NOT NULL);
CREATE TABLE checkouts (order_id BIGINT NOT NULL, plan INT NOT NULL);
CREATE TABLE steps (order_id BIGINT NOT NULL, step TEXT NOT NULL, n INT NOT NULL);
CREATE TABLE endings (order_id BIGINT NOT NULL, completed BOOLEAN NOT NULL);
CREATE TABLE runs (id SERIAL PRIMARY KEY, instance INT NOT NULL);
CREATE TABLE trouble (present INT NOT NULL);
CREATE TABLE ticks (id BIGINT PRIMARY KEY, sent BIGINT NOT NULL, handled BIGINT);
CREATE TABLE exports (id BIGINT NOT NULL);
CREATE TABLE levels (goroutines INT NOT NULL, heap BIGINT NOT NULL);
INSERT INTO quota VALUES (0)`

// A shop is the application under test.
type shop struct {
	spec
	db                   *sql.DB
	pool                 *pgxpool.Pool // only in a service process with Pgx
	router               *router.Router
	paid, moved, shipped router.Topic[order]
	ticks, exports       router.Topic[order]
	checkouts, readings  router.Topic[order]
	froze                atomic.Bool
}

const poolSize = 12

var transports = router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport)

// oneKey is the same in every process.
type oneKey struct{}

func (oneKey) Current(context.Context, string) (string, error) { return "chaos", nil }
func (oneKey) Key(context.Context, string) ([]byte, error) {
	return []byte("thirty-two bytes, and no secret."), nil
}

func (s *shop) routerOptions(more ...router.Option) []router.Option {
	if s.Sealed {
		more = append(more, router.WithKeys(oneKey{}), router.WithSealed(s.moved, s.readings))
	}
	return append(more, transports)
}

func newShop(s spec) (*shop, error) {
	db, err := s.config().Database.Open()
	if err != nil {
		return nil, err
	}
	if s.Lease > 0 {
		db.SetMaxOpenConns(poolSize)
	}
	topic := func(name string) router.Topic[order] { return router.NewTopic[order](s.Service + "." + name) }
	sh := &shop{
		spec: s, db: db, paid: topic("paid"), moved: topic("moved"), shipped: topic("shipped"),
		ticks: topic("tick"), exports: topic("export"), checkouts: topic("checkout"), readings: topic("reading").Sealed(),
	}
	if s.Sealed {
		sh.moved = sh.moved.Sealed()
	}
	return sh, nil
}

var placeholder = regexp.MustCompile(`\$\d`)

// bind rewrites a query whose placeholders are in order.
func (s *shop) bind(query string) string {
	if s.Driver == "mysql" {
		return placeholder.ReplaceAllString(query, "?")
	}
	return query
}

func (s *shop) exec(ctx context.Context, on interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}, query string, args ...any,
) error {
	_, err := on.ExecContext(ctx, s.bind(query), args...)
	return err
}

func (s *shop) number(ctx context.Context, query string) (n int, err error) {
	err = s.db.QueryRowContext(ctx, query).Scan(&n)
	return n, err
}

// rows returns a query's rows, each scanned into the fields that fields names.
func rows[T any](ctx context.Context, db *sql.DB, query string, fields func(*T) []any) ([]T, error) {
	found, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	var all []T
	for found.Next() {
		var row T
		if err := found.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, found.Err()
}

// place writes and publishes orders in tx.
func (s *shop) place(ctx context.Context, tx outbox.Tx, orders ...order) error {
	for _, o := range orders {
		if err := s.exec(ctx, tx, "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, FALSE)", o.ID, o.Account, o.Seq, o.Keyed, o.Ships); err != nil {
			return err
		}
		if o.Saga != noSaga {
			if err := s.startSaga(ctx, tx, o); err != nil {
				return err
			}
		}
		topic, opts := s.paid, []outbox.Option{outbox.ID(fmt.Sprint(o.ID))}
		if o.Tenant != "" {
			opts = append(opts, outbox.Tenant(o.Tenant))
		}
		if o.Keyed {
			topic, opts = s.moved, append(opts, outbox.Key(fmt.Sprint(o.Account)))
		} else if o.Delay > 0 {
			opts = append(opts, outbox.After(o.Delay))
		}
		if err := topic.Publish(ctx, s.router, tx, o, opts...); err != nil {
			return err
		}
	}
	return nil
}
