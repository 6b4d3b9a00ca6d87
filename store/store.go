// Package store is Millrace's handle on a database: MySQL 8, MariaDB 10.6 or later, PostgreSQL or SQLite.
//
// A [Store] wraps the application's own [sql.DB] and creates the millrace_* tables in it. Make one
// for each database and share it, so that the outbox and all handlers poll with a single query.
// The router makes its own.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/redact"
)

// Store is a database with Millrace's tables. It holds nothing that needs closing.
type Store instance.Handle

// Config describes the database.
type Config struct {
	// Driver is "mysql" (MariaDB too), "postgres" or "sqlite".
	Driver string
	// Schema holds Millrace's tables, whatever a connection's search path is. On MySQL it is a database on the same server.
	// It must exist. Default: the connection's own.
	Schema string
	// SkipMigrations makes [New] check the schema instead of updating it. See [Migrations].
	SkipMigrations bool
	// MaxHandlerConnections bounds the open transactions of all handlers on this store, who share it fairly.
	// Default: a quarter of the server's connection limit, and at most three quarters of the pool. SQLite always has one.
	MaxHandlerConnections int
	// ProgramVersion is the version that operators see for this instance.
	// Default: the version or the commit that the go command recorded in the program.
	ProgramVersion string
	// Redact changes what is hidden in everything built on the store. Default: card numbers, passwords and tokens are masked.
	Redact *redact.Hooks
	// Logger is used by everything built on the store. Default: [slog.Default].
	Logger *slog.Logger
}

// New migrates db and returns its store. Instances may call it at the same time.
// Set the pool's size before, because the handlers' share of it is worked out here.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("the database is nil: pass the application's *sql.DB")
	}
	inner, err := cfg.wrap(db)
	if err != nil {
		return nil, err
	}
	if inner.Dialect() == sqldb.SQLite {
		if err := checkSQLite(ctx, db); err != nil {
			return nil, err
		}
	}
	if err := inner.CheckSettings(ctx); err != nil {
		return nil, err
	}
	if err := findSchema(ctx, inner); err != nil {
		return nil, err
	}
	if err := migrate(ctx, db, inner, cfg); err != nil {
		return nil, err
	}
	handlerConnections, err := inner.Inspect(ctx, cfg.MaxHandlerConnections)
	if err != nil {
		return nil, err
	}
	if err := inner.SyncClock(ctx); err != nil {
		return nil, err
	}
	handle, err := instance.New(ctx, inner, handlerConnections, cfg.ProgramVersion)
	if err != nil {
		return nil, err
	}
	st := new(Store(handle))
	if err := checkTables(ctx, instance.Of(st)); err != nil {
		return nil, err
	}
	return st, nil
}

func (c Config) wrap(pool *sql.DB) (*sqldb.DB, error) {
	dialect, err := sqldb.ParseDialect(c.Driver)
	if err != nil {
		return nil, err
	}
	if err := sqldb.CheckSchema(dialect, c.Schema); err != nil {
		return nil, fmt.Errorf("database.schema %w", err)
	}
	hooks := cmp.Or(c.Redact, new(redact.Hooks))
	clean := mask.Guard(hooks.Errors)
	if !hooks.RawErrors {
		clean = mask.Hook(mask.Secrets).Then(clean)
	}
	db := sqldb.New(pool, dialect, clean.Logger(cmp.Or(c.Logger, slog.Default())))
	db.Redact, db.Display, db.RawDisplay = clean, mask.Guard(hooks.Display), hooks.RawDisplay
	db.UseSchema(c.Schema)
	return db, nil
}

// WithTx returns a context that carries tx. An outbox that is used as a Watermill publisher
// publishes in it, and fails if tx is on another database. That check costs one query.
func WithTx(ctx context.Context, tx *sql.Tx) context.Context { return sqldb.WithTx(ctx, tx) }

// TxFrom returns the transaction in ctx. Under the SQL inbox that is the handler's transaction,
// which the handler must neither commit nor roll back.
func TxFrom(ctx context.Context) (*sql.Tx, bool) {
	tx, _ := sqldb.TxFrom(ctx)
	return tx, tx != nil
}
