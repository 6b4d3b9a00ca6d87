package router_test

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

type event struct {
	N int `json:"n"`
}

// shop is a service under test, with a table of the effects that its handlers have had.
type shop struct {
	*testing.T
	database testenv.Database
	db       *sql.DB
	pool     *pgxpool.Pool // if set, routers come from pgxrouter
	cfg      router.Config
	topic    router.Topic[event]
}

// everywhere runs test on each database and transport, and on a pgx pool.
func everywhere(t *testing.T, test func(s *shop)) {
	t.Helper()
	t.Parallel()
	testenv.EachTransport(t, func(t *testing.T, kind string, database testenv.Database) { test(newShop(t, database, kind)) })
	if slices.Contains(testenv.Drivers(), "postgres") {
		onPgx(t, test)
	}
}

// onPgx runs test as a subtest whose routers come from pgxrouter.
func onPgx(t *testing.T, test func(s *shop)) {
	t.Run("pgx", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
		s.openPgx(8)
		test(s)
	})
}

func (s *shop) openPgx(size int) {
	s.pool = s.database.OpenPgx(s, func(c *pgxpool.Config) { c.MaxConns = int32(size) })
}

// limitPool sets the size of the pool for the routers that are made after it. Zero is no limit.
func (s *shop) limitPool(size int) {
	if s.pool == nil {
		s.db.SetMaxOpenConns(size)
		return
	}
	s.openPgx(cmp.Or(size, 1000))
}

// inUse counts the connections that are taken from the routers' pool.
func (s *shop) inUse() int {
	if s.pool == nil {
		return s.db.Stats().InUse
	}
	return int(s.pool.Stat().AcquiredConns())
}

// onSQLite runs a test that does not depend on the database or the transport.
func onSQLite(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	return newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
}

func newShop(t *testing.T, database testenv.Database, transport string) *shop {
	s := &shop{T: t, database: database, db: database.Open(t), topic: router.NewTopic[event](testenv.Name(t, "paid"))}
	s.db.SetMaxOpenConns(8)
	s.cfg = router.Config{
		Service:  testenv.Name(t, "shop"),
		Database: router.DatabaseConfig{Driver: database.Driver},
		Retry:    router.RetryConfig{Initial: time.Millisecond, Later: []time.Duration{}},
	}
	s.use(transport)
	_, err := s.db.Exec("CREATE TABLE effects (handler VARCHAR(50) NOT NULL, n INT NOT NULL)")
	require.NoError(t, err)
	return s
}

func (s *shop) use(transport string) {
	s.cfg.Transport = router.TransportConfig{Kind: transport, URL: testenv.BrokerURL(s, transport)}
}

func (s *shop) router(opts ...router.Option) *router.Router {
	s.Helper()
	opts = append([]router.Option{router.WithLogger(testenv.Logger(s)), router.WithTransports(kafka.Transport, rocketmq.Transport)}, opts...)
	var r *router.Router
	var err error
	if s.pool != nil {
		r, err = pgxrouter.New(s.Context(), s.cfg, s.pool, opts...)
	} else {
		r, err = router.New(s.Context(), s.cfg, s.db, opts...)
	}
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, r.Close()) })
	return r
}

// run returns once the router is running. Stop waits for Run to return.
func (s *shop) run(r *router.Router) (stop func()) {
	s.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	select {
	case <-r.Running():
	case err := <-done:
		require.FailNow(s, "the router did not start", "%v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(s, testenv.Receive(s, done))
	})
	s.Cleanup(stop)
	return stop
}

func (s *shop) inTx(fn func(tx *sql.Tx) error) {
	s.Helper()
	tx, err := s.db.BeginTx(s.Context(), nil)
	require.NoError(s, err)
	defer tx.Rollback()
	require.NoError(s, fn(tx))
	require.NoError(s, tx.Commit())
}

// inOwnTx is inTx with the library that the shop's routers use.
func (s *shop) inOwnTx(fn func(tx outbox.Tx) error) {
	s.Helper()
	if s.pool == nil {
		s.inTx(func(tx *sql.Tx) error { return fn(tx) })
		return
	}
	require.NoError(s, pgx.BeginFunc(s.Context(), s.pool, func(tx pgx.Tx) error { return fn(pgxrouter.Tx(tx)) }))
}

func (s *shop) publish(r *router.Router, n int, opts ...outbox.Option) {
	s.Helper()
	s.inOwnTx(func(tx outbox.Tx) error { return s.topic.Publish(s.Context(), r, tx, event{n}, opts...) })
}

// publishAll publishes 0 to n-1 in one transaction.
func (s *shop) publishAll(r *router.Router, n int, opts func(n int) []outbox.Option) {
	s.Helper()
	s.inOwnTx(func(tx outbox.Tx) error {
		for i := range n {
			var options []outbox.Option
			if opts != nil {
				options = opts(i)
			}
			if err := s.topic.Publish(s.Context(), r, tx, event{i}, options...); err != nil {
				return err
			}
		}
		return nil
	})
}

func record(ctx context.Context, tx *sql.Tx, handler string, n int) error {
	insert := fmt.Sprintf("INSERT INTO effects (handler, n) VALUES ('%s', %d)", handler, n)
	if native, ok := pgxrouter.TxFrom(ctx); ok {
		_, err := native.Exec(ctx, insert)
		return err
	}
	_, err := tx.ExecContext(ctx, insert)
	return err
}

// recorder is a handler that only has its effect.
func recorder(handler string) func(context.Context, *sql.Tx, event) error {
	return func(ctx context.Context, tx *sql.Tx, e event) error { return record(ctx, tx, handler, e.N) }
}

func (s *shop) numbers(query string) []int {
	s.Helper()
	rows, err := s.db.Query(query)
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

func (s *shop) effects(handler string) []int {
	s.Helper()
	return s.numbers("SELECT n FROM effects WHERE handler = '" + handler + "' ORDER BY n")
}

// expect waits for as many effects as want has, and compares them.
func (s *shop) expect(handler string, want ...int) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%d effects of %s", len(want), handler), func() bool { return len(s.effects(handler)) >= len(want) })
	require.Equal(s, want, s.effects(handler))
}

func (s *shop) awaitEmptyQueues() {
	s.Helper()
	testenv.Eventually(s, "empty queues", func() bool { return s.numbers("SELECT COUNT(*) FROM millrace_queue")[0] == 0 })
}

// awaitPoison waits for n entries in a state, and requires that there are no more.
func (s *shop) awaitPoison(r *router.Router, state poison.State, n int) []*poison.Detail {
	s.Helper()
	var entries []poison.Entry
	testenv.Eventually(s, fmt.Sprintf("%d %s poison entries", n, state), func() bool {
		var err error
		entries, err = r.Poison().List(s.Context(), poison.Filter{State: state})
		require.NoError(s, err)
		return len(entries) >= n
	})
	require.Len(s, entries, n)
	details := make([]*poison.Detail, n)
	for i, entry := range entries {
		var err error
		details[i], err = r.Poison().Get(s.Context(), entry.ID)
		require.NoError(s, err)
	}
	return details
}

func (s *shop) status(r *router.Router) admin.Status {
	s.Helper()
	status, err := r.Admin().Status(s.Context())
	require.NoError(s, err)
	return status
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// awaitHandled waits until n messages are done and none is leased, so that moving the clock ends no lease.
func (s *shop) awaitHandled(n int) {
	s.Helper()
	testenv.Eventually(s, "handled messages", func() bool {
		return s.numbers("SELECT COUNT(*) FROM millrace_inbox")[0] >= n && len(s.numbers("SELECT 1 FROM millrace_queue WHERE lease > 0")) == 0
	})
}

// advance moves the database's clock, as the router sees it.
func advance(r *router.Router, d time.Duration) { instance.Of(r.Store()).Advance(d) }
