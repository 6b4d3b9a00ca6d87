//go:build integration

package pgxrouter_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	paid    = router.NewTopic[int]("paid")
	shipped = router.NewTopic[int]("shipped")
	errBug  = errors.New("a bug")
)

// A shop here has its routers on a pgx pool. The test's own queries use another pool.
type shop = testshop.Shop

func newShop(t *testing.T, adjust ...func(*pgxpool.Config)) *shop {
	t.Parallel()
	return newShopOn(t, testenv.NewDatabase(t, "postgres"), adjust...)
}

func newShopOn(t *testing.T, database testenv.Database, adjust ...func(*pgxpool.Config)) *shop {
	s := testshop.New(t, database, "sql")
	s.Pool = database.OpenPgx(t, adjust...)
	s.Config = router.Config{Service: "shop", Retry: router.RetryConfig{Attempts: 2, Initial: time.Millisecond, Later: []time.Duration{}}}
	return s
}

// serve runs a router with one handler, which is named ledger.
func serve(s *shop, fn func(context.Context, pgx.Tx, int) error, opts ...router.HandlerOption) *router.Router {
	s.Helper()
	r := s.Router()
	paid.Handle(r, "ledger", pgxrouter.Handler(fn), opts...)
	s.Start(r)
	return r
}

func inPgxTx(s *shop, fn func(tx pgx.Tx) error) {
	s.Helper()
	require.NoError(s, pgx.BeginFunc(testenv.Patience(s), s.Pool, fn))
}

func publish(s *shop, r *router.Router, n int, opts ...outbox.Option) {
	s.Helper()
	inPgxTx(s, func(tx pgx.Tx) error { return paid.Publish(s.Context(), r, pgxrouter.Tx(tx), n, opts...) })
}

const insertEffect = "INSERT INTO effects (n) VALUES ($1)"

func record(ctx context.Context, tx pgx.Tx, n int) error {
	_, err := tx.Exec(ctx, insertEffect, n)
	return err
}

func awaitNone(s *shop, query string, args ...any) {
	s.Helper()
	testenv.Eventually(s, "no rows from "+query, func() bool { return len(s.Numbers(query, args...)) == 0 })
}

// expect waits until no message is left, and compares the effects.
func expect(s *shop, want ...int) {
	s.Helper()
	s.Stored().Queued().Await(0)
	require.ElementsMatch(s, want, s.Numbers("SELECT n FROM effects"))
}

func onlyPoison(s *shop, r *router.Router) poison.Entry {
	s.Helper()
	return s.AwaitPoison(r, poison.Open, 1)[0].Entry
}

func traceOf(s *shop, r *router.Router, id string) admin.Log {
	s.Helper()
	logs, err := r.Admin().Trace(s.Context(), id)
	require.NoError(s, err)
	require.Len(s, logs, 1)
	return logs[0]
}

// awaitGone waits until the server has ended a connection's process.
func awaitGone(s *shop, pid int) {
	s.Helper()
	awaitNone(s, "SELECT pid FROM pg_stat_activity WHERE pid = $1", pid)
}

func backendPID(ctx context.Context, tx pgx.Tx) (pid int, err error) {
	err = tx.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid)
	return pid, err
}

func firstAttempt(ctx context.Context) bool { return router.Message(ctx).Attempt == 1 }

// statementLog is a tracer that writes each statement to a log.
type statementLog struct{ testenv.LogBook }

func (l *statementLog) install(c *pgxpool.Config) { c.ConnConfig.Tracer = l }

func (l *statementLog) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	_, _ = fmt.Fprintln(l, data.SQL)
	return ctx
}

func (*statementLog) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
