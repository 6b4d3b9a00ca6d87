package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// orders takes orders, and follows what becomes of their payments.
type orders struct{ service }

func newOrders(ctx context.Context, s service) (orders, error) {
	// Ordered, because "captured" makes no sense before "authorized".
	paymentChanged.Handle(s.router, "track", track, router.Ordered())
	_, err := s.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, state TEXT NOT NULL)")
	return orders{s}, err
}

// place works whether or not the payments service and the transport are up.
func (s orders) place(ctx context.Context, o order) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders (id, state) VALUES ($1, 'placed')", o.ID); err != nil {
		return err
	}
	if err := orderPlaced.Publish(ctx, s.router, tx, o, outbox.ID("ORDER:"+o.ID)); err != nil {
		return err
	}
	return tx.Commit()
}

func (s orders) state(ctx context.Context, id string) (state string, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT state FROM orders WHERE id = $1", id).Scan(&state)
	return state, err
}

func track(ctx context.Context, tx *sql.Tx, c change) error {
	result, err := tx.ExecContext(ctx, "UPDATE orders SET state = $1 WHERE id = $2 AND state = $3", c.To, c.Order, c.From)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == 1 {
		return err
	}
	return middleware.Permanent(fmt.Errorf("order %s is not %s, so it cannot become %s", c.Order, c.From, c.To))
}
