package withsqlc

import (
	"context"
	"database/sql"
)

// This file has the shape of what sqlc generates for database/sql.

// DBTX is a pool or a transaction.
type DBTX interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Queries has a method for each query.
type Queries struct{ db DBTX }

// New returns the queries on db.
func New(db DBTX) *Queries { return &Queries{db} }

// WithTx returns the queries in a transaction.
func (q *Queries) WithTx(tx *sql.Tx) *Queries { return &Queries{tx} }

// CreatePayment inserts a payment.
func (q *Queries) CreatePayment(ctx context.Context, id, cents int64) error {
	_, err := q.db.ExecContext(ctx, "INSERT INTO payments (id, cents) VALUES ($1, $2)", id, cents)
	return err
}

// CreateShipment inserts a shipment.
func (q *Queries) CreateShipment(ctx context.Context, id, cents int64) error {
	_, err := q.db.ExecContext(ctx, "INSERT INTO shipments (id, cents) VALUES ($1, $2)", id, cents)
	return err
}
