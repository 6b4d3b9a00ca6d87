// Package sqldb is one way to write SQL for every dialect, the transactions that run it, and the classes of their errors.
package sqldb

import (
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/mask"
)

// Timeout bounds each of Millrace's own database calls, so that none waits for ever on a connection that has stopped answering.
const Timeout = 15 * time.Second

// DB is a connection pool and its dialect.
type DB struct {
	// OnWake is told the names that a committed transaction has passed to [Tx.Wake].
	OnWake func(name string)
	// Redact cleans the text of errors before it is stored. It includes Millrace's own masking.
	Redact mask.Hook
	// Display is the user's hook for what operators are shown. Millrace's own masking comes first, unless RawDisplay is set.
	Display    mask.Hook
	RawDisplay bool
	// Subscribers has the numbers of the inbox's subscribers that need no lookup. It belongs to package tables.
	Subscribers sync.Map
	// Supervisor is nil outside a test harness.
	Supervisor Supervisor
	Clock

	pool     *pool
	dialect  Dialect
	schema   string // qualifies the names of tables, unless it is empty
	postgres postgresLimits
	mariaDB  bool
	log      *slog.Logger

	own          *semaphore.Weighted // bounds the connections of Millrace's own work
	writer       *sqliteWriter
	kept         keptConns
	outage       rate.Sometimes
	reconnecting atomic.Bool
}

// New wraps pool. See [DB.Inspect].
func New(pool *sql.DB, dialect Dialect, log *slog.Logger) *DB {
	return &DB{
		pool: newPool(pool), dialect: dialect, log: log,
		OnWake: func(string) {},
		own:    semaphore.NewWeighted(4), writer: newSQLiteWriter(),
		outage: rate.Sometimes{Interval: 30 * time.Second},
	}
}

// Dialect says which SQL the database speaks.
func (db *DB) Dialect() Dialect { return db.dialect }

// Log returns the store's logger.
func (db *DB) Log() *slog.Logger { return db.log }

// Pool runs single statements, outside any transaction.
func (db *DB) Pool() Querier { return db.On(db.pool) }

// Read runs queries outside any transaction. Unlike [DB.Pool] it stays within Millrace's share of
// the connections, so it is for work that many messages can need at once.
func (db *DB) Read(ctx context.Context, fn func(context.Context, Querier) error) error {
	if err := db.own.Acquire(ctx, 1); err != nil {
		return err
	}
	defer db.own.Release(1)
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return fn(ctx, db.Pool())
}

// Write is [DB.Read] for statements that each commit by themselves. No lock outlives its
// statement, so a process that freezes holds up nobody.
func (db *DB) Write(ctx context.Context, fn func(context.Context, Querier) error) error {
	if db.dialect == SQLite {
		return db.Tx(ctx, func(ctx context.Context, tx *Tx) error { return fn(ctx, tx.Querier) })
	}
	return db.Read(ctx, fn)
}

// ReadPrimary is [DB.Read] in a transaction, which a proxy does not send to a replica.
func (db *DB) ReadPrimary(ctx context.Context, fn func(context.Context, Querier) error) error {
	if db.dialect == SQLite { // its transactions take the write lock
		return db.Read(ctx, fn)
	}
	return db.Tx(ctx, func(ctx context.Context, tx *Tx) error { return fn(ctx, tx.Querier) })
}

// Now reads the database's clock.
func (s Querier) Now(ctx context.Context) (time.Time, error) {
	var micros int64
	err := s.Get(ctx, Q("SELECT {now}"), &micros)
	return time.UnixMicro(micros), err
}

// Now is [Querier.Now] outside any transaction.
func (db *DB) Now(ctx context.Context) (time.Time, error) { return db.Pool().Now(ctx) }

// Answers reports whether the database responds promptly.
func (db *DB) Answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, Timeout/3)
	defer cancel()
	return db.Read(ctx, func(ctx context.Context, _ Querier) error {
		_, err := db.Now(ctx)
		return err
	}) == nil
}
