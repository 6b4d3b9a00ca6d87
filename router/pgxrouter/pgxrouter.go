// Package pgxrouter runs a [router.Router] on the application's pgx pool, so that handlers get a [pgx.Tx]
// and messages are published in one.
//
// Make the router with [New]. Wrap a handler in [Handler], a compensation in [Compensation], and a
// transaction in [Tx]. Everything else is as in package router.
//
// Processes that use this package wake each other with LISTEN and NOTIFY. That is only a hint: polling
// finds every message without it. [Notify] does the same for a router on database/sql. See [router.DatabaseConfig].
package pgxrouter

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// New is [router.New] on a pgx pool. Database.Driver may be left empty.
//
// Handlers use at most three quarters of the pool, whose default size is small: set its MaxConns.
// A running router has one more connection outside the pool, on which it listens. Closing the router leaves the pool open.
func New(ctx context.Context, cfg router.Config, pool *pgxpool.Pool, opts ...router.Option) (*router.Router, error) {
	if pool == nil {
		return nil, errors.New("the pool is nil: pass the application's *pgxpool.Pool")
	}
	if cfg.Database.Driver = cmp.Or(cfg.Database.Driver, "postgres"); cfg.Database.Driver != "postgres" {
		return nil, errors.New("config: database.driver: must be postgres with pgxrouter: change it, or use router.New")
	}
	std := OpenDB(pool)
	defer std.Close() // the router keeps only its driver
	return router.New(ctx, cfg, std, opts...)
}

// OpenDB is for the parts of Millrace that take a *sql.DB, such as routertest.NewOn and store.New.
// Handlers on them get a pgx.Tx too. The pool alone limits the connections, and closing the result leaves the pool open.
func OpenDB(pool *pgxpool.Pool) *sql.DB {
	return sqldb.OpenAdapter(adapter{pool, mayRelay(pool.Config())})
}

// Handler adapts fn for [router.Topic.Handle], on a router from [New].
//
// Fn must close its rows and batches, and return every error that tx gives it. It may use savepoints, through Begin.
// If it calls Commit or Rollback on tx itself, nothing is committed and the message is poison.
// After fn has called Conn or LargeObjects, the connection is closed when the transaction ends, so use those sparingly.
func Handler[T any](fn func(ctx context.Context, tx pgx.Tx, value T) error) func(context.Context, *sql.Tx, T) error {
	if fn == nil {
		return nil // which Run reports
	}
	return func(ctx context.Context, std *sql.Tx, value T) error {
		return inTx(ctx, std, func(tx pgx.Tx) error { return fn(ctx, tx, value) })
	}
}

// Compensation adapts undo for [router.Topic.Compensate]. The rules of [Handler] apply.
func Compensation[T any](undo func(ctx context.Context, tx pgx.Tx, value T, cause poison.Entry) error) func(context.Context, *sql.Tx, T, poison.Entry) error {
	return func(ctx context.Context, std *sql.Tx, value T, cause poison.Entry) error {
		return inTx(ctx, std, func(tx pgx.Tx) error { return undo(ctx, tx, value, cause) })
	}
}

// errOtherPool is an outage because it is not the message's fault: the messages wait for the fixed program.
var errOtherPool = middleware.Outage(errors.New("the handler takes a pgx.Tx, and its transaction is not on a pgx pool: make the router with pgxrouter.New"))

func inTx(ctx context.Context, std *sql.Tx, fn func(pgx.Tx) error) error {
	found, _ := TxFrom(ctx)
	tx, ok := found.(*guardedTx)
	if !ok || tx.std != std {
		return errOtherPool
	}
	defer tx.noticeEnd()
	return fn(tx)
}

// Tx adapts the application's transaction, or a handler's, for [router.Topic.Publish], [router.Topic.Cancel],
// [outbox.Outbox.Add] and [outbox.Barrier.Enter].
func Tx(tx pgx.Tx) outbox.QueryTx {
	if tx == nil {
		return nil // which those calls report
	}
	return stdTx{tx}
}

// WithTx is store.WithTx for a pgx transaction. [router.Topic.Send], and an outbox that is used as a Watermill
// publisher, publish in it.
func WithTx(ctx context.Context, tx pgx.Tx) context.Context { return sqldb.WithTx(ctx, Tx(tx)) }

// TxFrom returns the transaction in ctx: that of a raw handler or a middleware, or the one from [WithTx].
// The rules of [Handler] apply to a handler's transaction.
func TxFrom(ctx context.Context) (pgx.Tx, bool) {
	carried, began := sqldb.AnyTxFrom(ctx)
	switch carried := carried.(type) {
	case stdTx:
		return carried.tx, true
	case *sql.Tx:
		if began != nil && began.Adapter() != nil {
			return handlerTx(carried), true
		}
	}
	return nil, false
}
