//go:build integration

package pgxrouter_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

func (l *statementLog) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	_, _ = fmt.Fprintf(l, "together: %s; %s\n", data.Batch.QueuedQueries[0].SQL, data.Batch.QueuedQueries[data.Batch.Len()-1].SQL)
	return ctx
}

func (*statementLog) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*statementLog) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// backlog publishes the numbers below n in one transaction.
func backlog(s *shop, r *router.Router, n int) {
	inPgxTx(s, func(tx pgx.Tx) error {
		for i := range n {
			require.NoError(s, paid.Publish(s.Context(), r, pgxrouter.Tx(tx), i, outbox.ID(fmt.Sprint(i))))
		}
		return nil
	})
}

func TestBeginAndCommitTravelWithTheInboxRecord(t *testing.T) {
	var log statementLog
	s := newShop(t, log.install)
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 1, Prefetch: 200}}
	var started atomic.Int64
	r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		var committed int64
		assert.NoError(t, s.DB.QueryRow("SELECT COUNT(*) FROM effects").Scan(&committed))
		assert.Equal(t, started.Add(1)-1, committed, "with a concurrency of 1, each message must see the last one's effect")
		return record(ctx, tx, n)
	})
	backlog(s, r, 200)
	s.Stored().Queued().Await(0)

	assert.Len(t, s.Numbers("SELECT n FROM effects"), 200)
	chained := log.Count("together: commit; INSERT")
	assert.Positive(t, chained)
	assert.Equal(t, 200, chained+log.Count("together: begin isolation level read committed; INSERT"))
}

func TestARefusedCommitCostsTheNextMessageNothing(t *testing.T) {
	s := newShop(t)
	s.Exec("CREATE TABLE once (n INT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 2, Prefetch: 100}}
	s.Config.Retry.Attempts = 1
	var runs atomic.Int64
	r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		if runs.Add(1); n%2 == 1 {
			if _, err := tx.Exec(ctx, "INSERT INTO once VALUES ($1), ($1)", n); err != nil {
				return err
			}
		}
		return record(ctx, tx, n)
	})
	backlog(s, r, 100)

	var even []int
	for n := 0; n < 100; n += 2 {
		even = append(even, n)
	}
	expect(s, even...)
	for _, entry := range s.AwaitPoison(r, poison.Open, 50) {
		assert.Contains(t, entry.Error, "the database rejected the handler's transaction")
	}
	assert.EqualValues(t, 100, runs.Load())
}

func TestNothingOfOneTransactionReachesTheNext(t *testing.T) {
	for name, c := range map[string]struct {
		pool func(*pgxpool.Config)
		last string
	}{
		"a session that a hook resets": {func(c *pgxpool.Config) {
			c.AfterRelease = func(c *pgx.Conn) bool { _, err := c.Exec(context.Background(), "RESET app.tenant"); return err == nil }
		}, "SET app.tenant = 'acme'"},
		"a search path": {func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec }, "SET LOCAL search_path = acme"},
		"read only":     {func(*pgxpool.Config) {}, "SET TRANSACTION READ ONLY"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, c.pool)
			s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 1, Prefetch: 40}}
			var runs atomic.Int64
			r := serve(s, func(ctx context.Context, tx pgx.Tx, _ int) error {
				runs.Add(1)
				var tenant string
				assert.NoError(t, tx.QueryRow(ctx, "SELECT COALESCE(current_setting('app.tenant', true), '')").Scan(&tenant))
				assert.Empty(t, tenant)
				_, err := tx.Exec(ctx, c.last)
				return err
			})
			backlog(s, r, 40)
			s.Stored().Queued().Await(0)
			assert.EqualValues(t, 40, runs.Load())
			assert.Zero(t, s.Logs.Count("outage"))
		})
	}
}

type noDedup struct{}

func (noDedup) Once(ctx context.Context, _ middleware.Key, handle func(context.Context) error) (bool, error) {
	return false, handle(ctx)
}

// With no inbox, and limits that are strict enough, Millrace sends no statement before the handler.
func TestACommitNeverWaitsForTheNextHandler(t *testing.T) {
	s := newShop(t, func(c *pgxpool.Config) {
		c.ConnConfig.RuntimeParams["statement_timeout"] = "10s"
		c.ConnConfig.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
	})
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Concurrency: 1, Prefetch: 40}}
	var started atomic.Int64
	r := s.Router()
	paid.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, n int) error {
		assert.Len(t, s.Numbers("SELECT n FROM effects"), int(started.Add(1)-1))
		_, err := tx.ExecContext(ctx, insertEffect, n)
		return err
	}, router.DedupWith(noDedup{}))
	s.Start(r)
	backlog(s, r, 40)
	s.Stored().Queued().Await(0)
	assert.EqualValues(t, 40, started.Load())
}
