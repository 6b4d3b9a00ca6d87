// Package withsqlx publishes and handles with sqlx.
package withsqlx

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"

	"github.com/millrace-go/millrace/examples/layers"
	"github.com/millrace-go/millrace/router"
)

// Pay records a payment and announces it, or does neither.
func Pay(ctx context.Context, r *router.Router, db *sqlx.DB, o layers.Order) error {
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := layers.Paid.Publish(ctx, r, tx, o); err != nil {
		return err
	}
	if _, err := tx.NamedExecContext(ctx, "INSERT INTO payments (id, cents) VALUES (:id, :cents)", o); err != nil {
		return err
	}
	return tx.Commit()
}

// Ship returns a handler of [layers.Paid].
func Ship(db *sqlx.DB) func(context.Context, *sql.Tx, layers.Order) error {
	return func(ctx context.Context, std *sql.Tx, o layers.Order) error {
		tx := &sqlx.Tx{Tx: std, Mapper: db.Mapper} // it cannot know its driver, so db writes the placeholders
		var payment layers.Order
		if err := tx.GetContext(ctx, &payment, db.Rebind("SELECT id, cents FROM payments WHERE id = ?"), o.ID); err != nil {
			return err
		}
		query, args, err := db.BindNamed("INSERT INTO shipments (id, cents) VALUES (:id, :cents)", payment)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, query, args...)
		return err
	}
}
