//go:build integration

package pgxrouter_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
	"github.com/millrace-go/millrace/store"
)

// workOfEveryKind runs an ordered handler that publishes, a group and a compensation at once, and checks their effects.
func workOfEveryKind(s *shop) *router.Router {
	s.Helper()
	const messages = 12
	r := s.Router()
	paid.Handle(r, "ledger", pgxrouter.Handler(func(ctx context.Context, _ pgx.Tx, n int) error {
		if n == 1 {
			return errBug
		}
		_, err := shipped.Send(ctx, r, n)
		return err
	}), router.Ordered(), paid.Compensate(pgxrouter.Compensation(func(ctx context.Context, tx pgx.Tx, n int, _ poison.Entry) error {
		return record(ctx, tx, n)
	})))
	shipped.Handle(r, "mail", pgxrouter.Handler(record), router.GroupCommit(4))
	stop := s.Start(r)
	defer stop()

	var want []int
	for n := range messages {
		publish(s, r, n, outbox.Key(fmt.Sprint(n%3)))
		want = append(want, n)
	}
	expect(s, want...)
	return r
}

// Promise: Any number of instances.
func TestSmallPgxPoolIsEnough(t *testing.T) {
	for _, size := range []int32{1, 2} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := newShop(t, func(c *pgxpool.Config) { c.MaxConns = size })
			r := workOfEveryKind(s)

			testenv.Eventually(t, "every connection to come back", func() bool { return s.Pool.Stat().AcquiredConns() == 0 })
			_, err := r.Admin().Status(t.Context())
			assert.NoError(t, err, "a router that has stopped can still read")
		})
	}
}

func TestEveryQueryModeOfPgx(t *testing.T) {
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec, pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol} {
		t.Run(mode.String(), func(t *testing.T) {
			s := newShop(t, func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = mode })
			r := workOfEveryKind(s)

			const id = "\x00\xff'\\x00"
			publish(s, r, 0, outbox.ID(id))
			assert.Equal(t, id, traceOf(s, r, id).ID)
		})
	}
}

func TestHandlersLeaveAQuarterOfThePgxPool(t *testing.T) {
	const size, share = 8, 6
	s := newShop(t, func(c *pgxpool.Config) { c.MaxConns = size })
	r, release := s.Router(), make(chan struct{})
	var running atomic.Int64
	for i := range size {
		paid.Handle(r, fmt.Sprint("h", i), pgxrouter.Handler(func(ctx context.Context, tx pgx.Tx, n int) error {
			defer running.Add(-1)
			assert.LessOrEqual(t, running.Add(1), int64(share))
			<-release
			return record(ctx, tx, n)
		}))
	}
	s.Start(r)
	publish(s, r, 1)
	testenv.Eventually(t, "the handlers to take their share", func() bool { return running.Load() >= share })
	inPgxTx(s, func(tx pgx.Tx) error { return record(t.Context(), tx, 0) }) // the application still gets a connection
	close(release)
	expect(s, 0, 1, 1, 1, 1, 1, 1, 1, 1)
}

func TestDiscardedConnectionDoesNotReturnToThePool(t *testing.T) {
	s := newShop(t, func(c *pgxpool.Config) { c.MaxConns = 1 })
	db := pgxrouter.OpenDB(s.Pool)
	defer db.Close()
	st, err := store.New(t.Context(), db, store.Config{Driver: "postgres"})
	require.NoError(t, err)

	var pid int
	err = instance.Of(st).Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
		// The error must not pass a Querier, which would have the whole pool reset a little later.
		err := tx.Std.QueryRowContext(ctx, "SELECT pg_backend_pid()").Scan(&pid)
		_, write := tx.Std.ExecContext(ctx, "SET TRANSACTION READ ONLY; INSERT INTO effects VALUES (1)")
		return errors.Join(err, write)
	})
	require.True(t, sqldb.IsReadOnly(err), "%v", err)
	awaitGone(s, pid)
	inPgxTx(s, func(tx pgx.Tx) error { return record(t.Context(), tx, 1) })
}

// Promise: Only the message's own failures count.
func TestPgxPoolFollowsAFailover(t *testing.T) {
	t.Parallel()
	pair, err := servers.StartPair(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pair.Stop()) })
	s := newShopOn(t, testenv.Database{Driver: "postgres", DSN: pair.URL()})
	r := serve(s, record)
	publish(s, r, 1)
	expect(s, 1)

	require.NoError(t, pair.FailOver(t.Context()))
	s.DB = s.Database.Open(t)
	require.NoError(t, pgx.BeginFunc(t.Context(), s.Database.OpenPgx(t), func(tx pgx.Tx) error { return paid.Publish(t.Context(), r, pgxrouter.Tx(tx), 2) }))
	expect(s, 1, 2)
	assert.Zero(t, s.Stored().Recorded().AfterFailures().Count())
}
