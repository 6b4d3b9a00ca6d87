package pgxrouter

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file saves round trips. BEGIN travels with a transaction's first statement.
// While messages wait, the COMMIT of the handler's last transaction travels with both.

const (
	// relayPatience is how long a transaction keeps its locks for the next one, before it commits by itself.
	relayPatience = 5 * time.Millisecond
	// relayFor is how long one connection is passed on. Then the pool, or a pooler, can give it to someone else.
	relayFor = 100 * time.Millisecond
)

// mayRelay is false if the pool's hooks must see a connection between transactions.
// It is also false if pgx would describe each statement first, inside the last transaction.
func mayRelay(c *pgxpool.Config) bool {
	return c.PrepareConn == nil && c.AfterRelease == nil && c.BeforeAcquire == nil && //nolint:staticcheck // users may still set it
		c.ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeDescribeExec
}

// begin sends a BEGIN that is still due, by itself.
func (c *conn) begin(ctx context.Context) error {
	if c.tx == nil || c.tx.inner != nil {
		return nil
	}
	c.commitLast()
	inner, err := c.pooled.Conn().BeginTx(ctx, c.tx.options)
	if err == nil {
		c.began(inner)
	}
	return err
}

func (c *conn) began(inner pgx.Tx) {
	c.tx.inner, c.on = inner, &guardedTx{inner: inner, guard: &c.tx.guard}
}

// beginWith sends BEGIN together with a statement.
func (c *conn) beginWith(ctx context.Context, query string, args []any) (driver.Result, error) {
	var batch pgx.Batch
	batch.BeginTx(c.tx.options)
	batch.Queue(query, args...)
	last := c.last
	if c.last = nil; last != nil { // not COMMIT AND CHAIN, which would pass on what the last handler has set
		batch.QueuedQueries = slices.Insert(batch.QueuedQueries, 0, &pgx.QueuedQuery{SQL: "commit"})
	}
	results := c.pooled.Conn().SendBatch(ctx, &batch)
	if _, err := results.Exec(); err != nil {
		_ = results.Close()
		if last == nil {
			return nil, err
		}
		if _, unsent := errors.AsType[pgx.ErrPreprocessingBatch](err); unsent { // the last message must not pay for this statement
			err = fmt.Errorf("the next transaction could not begin: %s", err.Error())
		}
		if last.end(err); c.pooled.Conn().PgConn().TxStatus() != noTransaction {
			return nil, err
		}
		return c.beginWith(ctx, query, args) // the server has refused that COMMIT
	}
	if last != nil {
		last.end(nil)
		_, _ = results.Exec() // BEGIN, whose error the next result repeats
	}
	c.began(results.Tx())
	tag, err := results.Exec()
	return driver.RowsAffected(tag.RowsAffected()), cmp.Or(err, results.Close())
}

// commitOrRelay returns when the server has answered the COMMIT, whoever has sent it.
func (t *transaction) commitOrRelay() error {
	const healthy = 'T'
	if t.inner == nil {
		return nil
	}
	if t.relay.Ready == nil || time.Since(t.conn.acquired) > relayFor || t.inner.Conn().PgConn().TxStatus() != healthy || !t.relay.Wanted() {
		return t.inner.Commit(t.ctx)
	}
	t.ended = make(chan struct{})
	select {
	case t.relay.Ready <- t:
		t.relay.MakeWay()
	default:
		return t.inner.Commit(t.ctx)
	}
	patience := time.NewTimer(relayPatience)
	defer patience.Stop()
	select {
	case <-t.ended:
	case <-patience.C:
		if !t.taken.Swap(true) {
			t.end(t.inner.Commit(t.ctx))
		}
		<-t.ended
	}
	return t.outcome
}

func (t *transaction) end(outcome error) {
	t.outcome = outcome
	close(t.ended)
}

// takeOver returns the connection of a transaction that is waiting for its COMMIT, or nil.
func takeOver(ctx context.Context) *conn {
	relay, _ := sqldb.RelayIn(ctx)
	for {
		var last *transaction
		select {
		case tx := <-relay.Ready:
			last = tx.(*transaction)
		default:
			return nil
		}
		if !last.taken.Swap(true) {
			pooled := last.conn.pooled
			last.conn.pooled = nil
			return &conn{statements: statements{pooled}, pooled: pooled, acquired: last.conn.acquired, relays: true, last: last}
		}
		select { // it has given up its place, so starting beside it would exceed the handler's concurrency
		case <-last.ended:
		case <-ctx.Done():
			return nil
		}
	}
}

// commitLast sends a COMMIT that no statement has taken along.
func (c *conn) commitLast() {
	if last := c.last; last != nil {
		c.last = nil
		last.end(last.inner.Commit(last.ctx))
	}
}
