//go:build integration

package pgxrouter_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

// wakes reports each wake-up of a queue in r. Polling causes none, so in a queue that r does not write they come from hints.
func wakes(s *shop, r *router.Router, queue string) timing.Signal {
	woken := timing.NewSignal()
	s.Cleanup(instance.Of(r.Store()).Watch(&instance.Watch{
		Name: queue, Ask: instance.Always("0", func(int64) {}), Wake: woken.Raise, Eager: func() bool { return false },
	}))
	return woken
}

// listeners selects the server's process of each connection that listens to the shop's hints.
// channel words the name of the channel that the shop's routers listen on.
func channel(s *shop) string {
	return "'millrace_hints_' || '" + s.Stored().Queued().Table() + "'::regclass::oid"
}

func listeners(s *shop) string {
	return `SELECT pid FROM pg_stat_activity WHERE state = 'idle' AND query = 'LISTEN "' || ` + channel(s) + ` || '"'`
}

func awaitListener(s *shop, other int) (pid int) {
	s.Helper()
	var pids []int
	testenv.Eventually(s, "a listener", func() bool {
		pids = s.Numbers(listeners(s)+" AND pid <> $1", other)
		return len(pids) > 0
	})
	return pids[0]
}

// idleWorker runs a router that consumes nothing of the shop's, so that no claim of its own can hide a row from a hint.
func idleWorker(s *shop) *router.Router {
	defer func(service string) { s.Config.Service = service }(s.Config.Service)
	s.Config.Service = "worker"
	r := s.Router()
	s.Start(r)
	return r
}

func TestHintFollowsTheCommit(t *testing.T) {
	var statements statementLog
	s := newShop(t, statements.install)
	woken, publisher := wakes(s, idleWorker(s), tables.OutboxQueue("shop")), s.Router()
	awaitListener(s, 0)

	inPgxTx(s, func(tx pgx.Tx) error {
		require.NoError(t, paid.Publish(t.Context(), publisher, pgxrouter.Tx(tx), 1))
		testenv.Eventually(t, "a look for the row", func() bool { return statements.Count("pg_notify") > 0 })
		assert.Empty(t, woken, "nothing is committed yet")
		// On a slow machine the looks may have ended by now.
		return paid.Publish(t.Context(), publisher, pgxrouter.Tx(tx), 2)
	})
	testenv.Receive(t, woken)
}

func TestHintWakesAHandlerOfAnotherService(t *testing.T) {
	s := newShop(t)
	forwarder := s.Router()
	s.Start(forwarder)
	first := awaitListener(s, 0)
	s.Config.Service = "books"
	woken := wakes(s, serve(s, record), tables.HandlerQueue("books", "ledger"))
	awaitListener(s, first)

	publish(s, forwarder, 1)
	testenv.Receive(t, woken)
	expect(s, 1)
}

func TestProcessThatConsumesItsOwnQueuesSendsNoHint(t *testing.T) {
	var statements statementLog
	s := newShop(t, statements.install)
	r := serve(s, record)
	publish(s, r, 0) // its consumers have started when this has come through
	expect(s, 0)
	before := statements.awaitQuiet(t)
	for n := 1; n <= 3; n++ {
		publish(s, r, n)
	}
	expect(s, 0, 1, 2, 3)
	assert.Equal(t, before, statements.Count("pg_notify"))
}

// awaitQuiet waits until the hints have stopped for longer than any gap between looks, and returns their number.
func (l *statementLog) awaitQuiet(t *testing.T) (hints int) {
	since := time.Now()
	testenv.Eventually(t, "an end of the hints", func() bool {
		if now := l.Count("pg_notify"); now != hints {
			hints, since = now, time.Now()
		}
		return time.Since(since) > 500*time.Millisecond
	})
	return hints
}

func TestHintsAreThrottledAndEnd(t *testing.T) {
	var statements statementLog
	s := newShop(t, statements.install)
	r, began := s.Router(), time.Now()
	publish(s, r, 0) // nobody takes it, so every look sends a hint
	for n := range 200 {
		publish(s, r, n)
	}
	sent, took := statements.Count("pg_notify"), time.Since(began)
	const beforeTheFirstCommit = 20
	assert.LessOrEqual(t, sent, beforeTheFirstCommit+int(took/(10*time.Millisecond)))
	assert.Positive(t, statements.awaitQuiet(t))
}

func TestListenerReconnectsAndStaysOutsideThePool(t *testing.T) {
	s := newShop(t, func(c *pgxpool.Config) { c.MaxConns = 1 })
	woken, publisher := wakes(s, idleWorker(s), tables.OutboxQueue("shop")), s.Router()
	first := awaitListener(s, 0)
	s.Numbers("SELECT pg_terminate_backend($1)::int", first)
	awaitListener(s, first)
	s.AwaitLog("cannot listen")

	publish(s, publisher, 1)
	testenv.Receive(t, woken)
}

func TestNotifyWakesARouterOnDatabaseSQL(t *testing.T) {
	t.Parallel()
	s := testshop.New(t, testenv.NewDatabase(t, "postgres"), "sql", pgxrouter.Notify())
	s.DB.SetMaxOpenConns(1)
	woken, publisher := wakes(s, idleWorker(s), tables.OutboxQueue(s.Config.Service)), s.Router()
	first := awaitListener(s, 0)
	s.Numbers("SELECT pg_terminate_backend($1)::int", first)
	awaitListener(s, first)

	s.Publish(publisher, 1)
	testenv.Receive(t, woken)
}

func TestNotifyFollowsAChangeOfCredentials(t *testing.T) {
	t.Parallel()
	s := testshop.New(t, testenv.NewDatabase(t, "postgres"), "sql", pgxrouter.Notify())
	owner, old := *s, testenv.Name(t, "old")
	owner.Exec("CREATE ROLE " + old + " LOGIN SUPERUSER")
	s.Router() // so that the role owns no table
	t.Cleanup(func() { _, err := owner.DB.ExecContext(context.Background(), "DROP ROLE "+old); assert.NoError(t, err) })
	config, err := pgx.ParseConfig(s.Database.DSN)
	require.NoError(t, err)
	var expired atomic.Bool
	s.DB = stdlib.OpenDB(*config, stdlib.OptionBeforeConnect(func(_ context.Context, c *pgx.ConnConfig) error {
		if !expired.Load() {
			c.User = old
		}
		return nil
	}))
	t.Cleanup(func() { _ = s.DB.Close() })
	s.DB.SetMaxOpenConns(1)
	idleWorker(s)
	first := awaitListener(&owner, 0)

	expired.Store(true)
	owner.Exec("ALTER ROLE " + old + " NOLOGIN")
	owner.Numbers("SELECT pg_terminate_backend($1)::int", first)
	awaitListener(&owner, first)
}

func TestNotifyRefusesOtherDatabases(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "sqlite"} {
		db := testenv.NewDatabase(t, driver).Open(t)
		cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: driver}}
		_, err := router.New(t.Context(), cfg, db, pgxrouter.Notify())
		require.ErrorContains(t, err, "pgxrouter.Notify needs PostgreSQL")

		cfg.Database.Notify = "never"
		r, err := router.New(t.Context(), cfg, db, pgxrouter.Notify())
		require.NoError(t, err)
		require.NoError(t, r.Close())
	}
}

func TestHintsOfOthersDoNoHarm(t *testing.T) {
	s := newShop(t)
	r := serve(s, record)
	ours, last := wakes(s, r, tables.OutboxQueue("shop")), wakes(s, r, "last")
	awaitListener(s, 0)

	neighbour := newShopOn(t, testenv.NewDatabase(t, "postgres")) // the same service in another schema
	theirs := wakes(neighbour, idleWorker(neighbour), tables.OutboxQueue("shop"))
	awaitListener(neighbour, 0)
	publish(neighbour, neighbour.Router(), 1)
	testenv.Receive(t, theirs)

	s.Exec(`SELECT pg_notify(` + channel(s) + `, payload) FROM unnest(ARRAY['', 'outbox/other', '''; --', 'last']) payload`)
	testenv.Receive(t, last) // notifications come in order
	assert.Empty(t, ours)
	publish(s, r, 2)
	expect(s, 2)
}

func TestNotifyNever(t *testing.T) {
	var statements statementLog
	s := newShop(t, statements.install)
	s.Config.Database.Notify = "never"
	serve(s, record)
	publish(s, s.Router(), 1)
	expect(s, 1)
	assert.Zero(t, statements.Count("pg_notify"))
	assert.Empty(t, s.Numbers(listeners(s)))
}

func TestFailingHintsHoldUpNothing(t *testing.T) {
	hanging := timing.NewSignal()
	s := newShop(t, func(c *pgxpool.Config) {
		c.ConnConfig.RuntimeParams["search_path"] += ",pg_catalog" // so that the function below is found first
		c.BeforeConnect = func(ctx context.Context, _ *pgx.ConnConfig) error {
			if ctx.Value(listening{}) == nil {
				return nil
			}
			hanging.Raise()
			<-ctx.Done()
			return ctx.Err()
		}
	})
	s.Exec("CREATE FUNCTION pg_notify(text, text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'too many notifications'; END $$")
	publish(s, s.Router(), 1)
	s.AwaitLog("cannot notify")

	r := s.Router()
	paid.Handle(r, "ledger", pgxrouter.Handler(record))
	ctx, stop := context.WithCancel(context.WithValue(t.Context(), listening{}, true))
	defer stop()
	for _, c := range fillPool(s) {
		c.Release()
	}
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	testenv.Receive(t, hanging)
	expect(s, 1)
	stop()
	require.NoError(t, testenv.Receive(t, ended))
}

// listening marks the context of Run. Once the pool is full, only the listener connects under it.
type listening struct{}

// fillPool takes every connection of the pool.
func fillPool(s *shop) []*pgxpool.Conn {
	conns := make([]*pgxpool.Conn, s.Pool.Stat().MaxConns())
	for i := range conns {
		var err error
		conns[i], err = s.Pool.Acquire(testenv.Patience(s))
		require.NoError(s, err)
	}
	return conns
}
