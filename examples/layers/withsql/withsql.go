// Package withsql publishes and handles with database/sql alone.
package withsql

import (
	"context"
	"database/sql"

	"github.com/millrace-go/millrace/examples/layers"
	"github.com/millrace-go/millrace/router"
)

// Pay records a payment and announces it, or does neither.
func Pay(ctx context.Context, r *router.Router, db *sql.DB, o layers.Order) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := layers.Paid.Publish(ctx, r, tx, o); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO payments (id, cents) VALUES ($1, $2)", o.ID, o.Cents); err != nil {
		return err
	}
	return tx.Commit()
}

// Ship is a handler of [layers.Paid].
func Ship(ctx context.Context, tx *sql.Tx, o layers.Order) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO shipments (id, cents) VALUES ($1, $2)", o.ID, o.Cents)
	return err
}
