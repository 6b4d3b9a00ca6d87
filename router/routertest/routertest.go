// Package routertest tests handlers with no server and no sleeps.
//
// A [Harness] runs a real router, with the real outbox, inbox, retries and poison store, on a
// temporary SQLite file. Its transport is in memory and fails on demand, and its clock stands still
// until [Harness.Advance] moves it.
//
// Register handlers on [Harness.Router] first. The first call that moves or inspects messages
// starts the router. Each returns only once the router is idle, so the test can then look at
// [Harness.DB]. Make those calls from the test's own goroutine, with no transaction open.
//
// A transactional handler that writes outside its transaction fails the test.
// To test a handler that sleeps, make the harness inside [testing/synctest.Test].
package routertest

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/router"
)

// Harness is one service under test. It stops when the test ends.
type Harness struct {
	// Router is where the test registers its handlers. The harness runs it.
	Router *router.Router
	// DB is the service's database, for the test's own tables and transactions.
	DB *sql.DB

	t         testing.TB
	service   string
	db        *instance.Instance
	transport *transport
	healer    *heal.Healer // nil if the config has it off
	stop      func()       // set once it has started
	crashes   crashes
	patience  time.Duration     // in real time, for the router to become idle
	stored    map[string]string // the earlier name of each renamed handler
	topics    []string          // those that have a handler

	code         supervisor
	sqlite       *guardedSQLite // nil on the test's own database
	allowed      []string       // see AllowOutsideWrites
	allowAll     bool
	longestSleep time.Duration
}

// New returns a harness on a new SQLite database. The zero config works, and so does the service's
// own: the harness ignores its database, transport, Redis, alerts and reconciliation, and takes the
// pauses out of the early attempts and out of the first five waits for an outage.
// It seals the sealed topics with a key of its own, unless the test passes [router.WithKeys].
func New(t testing.TB, cfg router.Config, opts ...router.Option) *Harness {
	t.Helper()
	cfg.Database = router.DatabaseConfig{Driver: "sqlite"}
	file, err := sqlite.NewConnector(filepath.Join(t.TempDir(), "test.db") +
		"?_pragma=synchronous(off)&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	if err != nil {
		t.Fatalf("routertest: %v", err)
	}
	guarded := &guardedSQLite{Connector: file}
	db := sql.OpenDB(guarded)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	h := NewOn(t, db, cfg, opts...)
	h.sqlite = guarded
	return h
}

// NewOn is [New] for handlers whose SQL needs MySQL or PostgreSQL. Set cfg.Database.Driver, and pass
// an empty database that nothing else uses. Until the test ends, the harness keeps triggers on the test's tables.
func NewOn(t testing.TB, db *sql.DB, cfg router.Config, opts ...router.Option) *Harness {
	t.Helper()
	return open(t, db, newTransport(), cfg, opts)
}

func open(t testing.TB, db *sql.DB, transport *transport, cfg router.Config, opts []router.Option) *Harness {
	t.Helper()
	cfg = forTest(cfg)
	if cfg.Database.Driver != "sqlite" && inBubble() {
		t.Fatalf("routertest: virtual time stops while a statement waits for a database server, so the test could hang: under synctest, use New")
	}
	h := &Harness{DB: db, t: t, service: cfg.Service, transport: transport, stored: map[string]string{}, patience: 30 * time.Second}
	opts = append([]router.Option{router.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))), router.WithKeys(testKeys(cfg.Encryption))}, opts...)
	r, err := router.New(context.Background(), cfg, db, append(opts, router.WithBackend(endpoint{transport, h}))...)
	h.check(err)
	t.Cleanup(func() { _ = r.Close() })

	h.Router, h.db = r, instance.Of(r.Store())
	h.db.Freeze()
	h.db.Supervisor, h.longestSleep = h.code.supervise, longestSleep(cfg)
	h.watchWaits()
	r.Use(h.crash, h.code.external)
	return h
}

// forTest takes out of cfg whatever would reach a server or wait in real time.
func forTest(cfg router.Config) router.Config {
	cfg.Service = cmp.Or(cfg.Service, "test")
	cfg.Database = router.DatabaseConfig{Driver: cfg.Database.Driver}
	cfg.Transport, cfg.Redis, cfg.Alerts, cfg.Reconcile = router.TransportConfig{}, router.RedisConfig{}, router.AlertsConfig{}, router.ReconcileConfig{}
	cfg.Outbox.Probe, cfg.Drain = time.Millisecond, time.Millisecond

	cfg.Retry.Initial, cfg.Retry.Max = time.Nanosecond, time.Nanosecond
	cfg.Handlers = maps.Clone(cfg.Handlers)
	for name, handler := range cfg.Handlers {
		handler.Retry.Initial, handler.Retry.Max, handler.Queue = 0, 0, router.QueueConfig{}
		cfg.Handlers[name] = handler
	}
	return cfg
}

func (h *Harness) start() {
	h.t.Helper()
	if h.stop != nil {
		return
	}
	h.watchWrites()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	var err error
	go func() {
		defer close(stopped)
		err = h.Router.Run(ctx)
	}()
	h.stop = func() {
		stop()
		<-stopped
		if _, _, finding := h.code.running(); finding != "" && !h.t.Failed() { // it came after the test's last call of the harness
			h.t.Errorf("routertest: %s", finding)
		}
	}
	h.t.Cleanup(h.stop)
	select {
	case <-h.Router.Running():
	case <-stopped:
		h.t.Fatalf("routertest: the router did not start: %v", err)
	}
	subs, listErr := tables.Subscriptions.OfHandlers(ctx, h.db.Pool(), h.service, "")
	h.check(listErr)
	for _, sub := range subs {
		h.stored[sub.Renamed] = sub.Handler
	}
	_, readers := h.transport.state()
	for _, r := range readers {
		h.topics = append(h.topics, r.topic)
	}
	h.topics = slices.Compact(slices.Sorted(slices.Values(h.topics)))
	delete(h.stored, "")
}

// storedName starts the router, and returns the name that a handler has in the database.
func (h *Harness) storedName(handler string) string {
	h.t.Helper()
	h.start()
	return cmp.Or(h.stored[handler], handler)
}

func (h *Harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("routertest: %v", err)
	}
}
