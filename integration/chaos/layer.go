//go:build unix

package main

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

// This file lets the same service run on database/sql and on pgx.

func (s *shop) newRouter(ctx context.Context, opts ...router.Option) (*router.Router, error) {
	if s.Pgx {
		return pgxrouter.New(ctx, s.config(), s.pool, opts...)
	}
	return router.New(ctx, s.config(), s.db, opts...)
}

// handlersTx returns a handler's transaction, in the library that the router uses.
func handlersTx(ctx context.Context, tx *sql.Tx) outbox.Tx {
	if native, ok := pgxrouter.TxFrom(ctx); ok {
		return pgxrouter.Tx(native)
	}
	return tx
}

// queryRow runs a query in a transaction. If there is no row, the error of Scan matches [sql.ErrNoRows].
type queryRow func(query string, args ...any) pgx.Row

// transact commits what fn does, in a transaction of the application's own.
func (s *shop) transact(ctx context.Context, fn func(outbox.Tx, queryRow) error) error {
	if s.pool != nil {
		return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			return fn(pgxrouter.Tx(tx), func(query string, args ...any) pgx.Row { return tx.QueryRow(ctx, query, args...) })
		})
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(tx, func(query string, args ...any) pgx.Row { return tx.QueryRowContext(ctx, s.bind(query), args...) }); err != nil {
		return err
	}
	return tx.Commit()
}
