package main

import (
	"context"
	"database/sql"

	"github.com/millrace-go/millrace/outbox"
)

const cardLimit = 500_00

// payments charges for orders.
type payments struct{ service }

func newPayments(ctx context.Context, s service) (payments, error) {
	p := payments{s}
	orderPlaced.Handle(s.router, "charge", p.charge)
	_, err := s.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS charges (order_id TEXT NOT NULL, cents BIGINT NOT NULL)")
	return p, err
}

// charge commits its row and its messages together, once for each order.
func (s payments) charge(ctx context.Context, tx *sql.Tx, o order) error {
	announce := func(from, to string) error {
		return paymentChanged.Publish(ctx, s.router, tx, change{o.ID, from, to}, outbox.Key(o.ID))
	}
	if o.Cents > cardLimit {
		return announce("placed", "declined")
	}
	if err := announce("placed", "authorized"); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO charges (order_id, cents) VALUES ($1, $2)", o.ID, o.Cents); err != nil {
		return err
	}
	return announce("authorized", "captured")
}
