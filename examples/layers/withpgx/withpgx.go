// Package withpgx publishes in a native pgx transaction.
package withpgx

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/examples/layers"
	"github.com/millrace-go/millrace/router"
)

// Tx makes a pgx.Tx an outbox.Tx.
type Tx struct{ pgx.Tx }

// ExecContext runs a statement in the transaction.
func (tx Tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tag, err := tx.Exec(ctx, query, args...)
	return driver.RowsAffected(tag.RowsAffected()), err
}

// Rollback marks this as a transaction. Millrace never calls it.
func (tx Tx) Rollback() error { return tx.Tx.Rollback(context.Background()) }

// Pay records a payment and announces it, or does neither.
func Pay(ctx context.Context, r *router.Router, pool *pgxpool.Pool, o layers.Order) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if err := layers.Paid.Publish(ctx, r, Tx{tx}, o); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "INSERT INTO payments (id, cents) VALUES ($1, $2)", o.ID, o.Cents)
		return err
	})
}
