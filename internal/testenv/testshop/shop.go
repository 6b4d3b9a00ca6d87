// Package testshop gives tests a service on real servers, and short ways to run it and to wait for it.
// A package that needs more wraps a type from here, and adds only what is its own.
package testshop

import (
	"context"
	"database/sql"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

// A Shop is a service under test. A change of its fields holds for the routers that are made after it.
// Its methods fail the test on any error.
type Shop struct {
	*testing.T
	Database testenv.Database
	DB       *sql.DB
	// Pool, if set, makes the routers come from pgxrouter.
	Pool    *pgxpool.Pool
	Config  router.Config
	Options []router.Option
	Topic   router.Topic[Event]
	// Logs has what the routers have logged.
	Logs *testenv.LogBook
}

// New returns a shop whose names are unique, and whose retries are quick. Kafka and RocketMQ need their transport among the options.
func New(t *testing.T, database testenv.Database, transport string, opts ...router.Option) *Shop {
	t.Helper()
	s := &Shop{T: t, Database: database, DB: database.Open(t), Options: opts, Topic: router.NewTopic[Event](testenv.Name(t, "paid")), Logs: &testenv.LogBook{}}
	s.Config = router.Config{
		Service:  testenv.Name(t, "shop"),
		Database: router.DatabaseConfig{Driver: database.Driver},
		Retry:    router.RetryConfig{Initial: time.Millisecond, Later: []time.Duration{}},
	}
	s.Use(transport)
	s.Exec("CREATE TABLE IF NOT EXISTS effects (n INT NOT NULL, handler VARCHAR(50) NOT NULL DEFAULT '')")
	return s
}

// Use switches to the shared server of a kind of transport.
func (s *Shop) Use(transport string) {
	s.Config.Transport = router.TransportConfig{Kind: transport, URL: testenv.BrokerURL(s, transport)}
}

// UseBus switches to the SQL transport in a new database.
func (s *Shop) UseBus(driver string) {
	bus := testenv.NewDatabase(s, driver)
	s.Config.Transport = router.TransportConfig{Kind: "sql", Driver: bus.Driver, DSN: bus.DSN}
}

// Logger writes to the test's log and to [Shop.Logs].
func (s *Shop) Logger() router.Option {
	return router.WithLogger(slog.New(slog.NewMultiHandler(testenv.Logger(s).Handler(), slog.NewTextHandler(s.Logs, nil))))
}

// Router returns a new instance, which is closed when the test ends.
func (s *Shop) Router(opts ...router.Option) (r *router.Router) {
	s.Helper()
	opts = slices.Concat([]router.Option{s.Logger()}, s.Options, opts)
	var err error
	if s.Pool != nil {
		r, err = pgxrouter.New(s.Context(), s.Config, s.Pool, opts...)
	} else {
		r, err = router.New(s.Context(), s.Config, s.DB, opts...)
	}
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, r.Close()) })
	return r
}

// Start returns once the router is running. Stop waits for Run to return, and is called when the test ends.
func (s *Shop) Start(r *router.Router) (stop func()) {
	s.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	select {
	case <-r.Running():
	case err := <-done:
		cancel()
		require.FailNow(s, "the router did not start", "%v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(s, testenv.Receive(s, done))
	})
	s.Cleanup(stop)
	return stop
}

// Stored is what Millrace keeps in the shop's database.
func (s *Shop) Stored() teststore.Stored { return teststore.In(s.T, s.Database.Driver, s.DB) }

// InTx commits what fn does.
func (s *Shop) InTx(fn func(tx *sql.Tx) error) {
	s.Helper()
	tx, err := s.DB.BeginTx(s.Context(), nil)
	require.NoError(s, err)
	defer tx.Rollback()
	require.NoError(s, fn(tx))
	require.NoError(s, tx.Commit())
}

// InOwnTx is [Shop.InTx] with the library that the shop's routers use.
func (s *Shop) InOwnTx(fn func(tx outbox.Tx) error) {
	s.Helper()
	if s.Pool == nil {
		s.InTx(func(tx *sql.Tx) error { return fn(tx) })
		return
	}
	require.NoError(s, pgx.BeginFunc(testenv.Patience(s), s.Pool, func(tx pgx.Tx) error { return fn(pgxrouter.Tx(tx)) }))
}

// Exec runs statements in turn.
func (s *Shop) Exec(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		_, err := s.DB.Exec(statement)
		require.NoError(s, err, statement)
	}
}

// Numbers returns the one column of a query.
func (s *Shop) Numbers(query string, args ...any) []int {
	s.Helper()
	rows, err := s.DB.Query(query, args...)
	require.NoError(s, err)
	defer rows.Close()
	found := []int{}
	for rows.Next() {
		var n int
		require.NoError(s, rows.Scan(&n))
		found = append(found, n)
	}
	require.NoError(s, rows.Err())
	return found
}
