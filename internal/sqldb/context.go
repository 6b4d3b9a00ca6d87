package sqldb

import (
	"context"
	"database/sql"
)

type txKey struct{}

// carriedTx is a transaction in a context. Its db is nil if the application began it.
type carriedTx struct {
	tx *sql.Tx
	db *DB
}

// WithTx puts the application's transaction in a context.
func WithTx(ctx context.Context, tx *sql.Tx) context.Context {
	return context.WithValue(ctx, txKey{}, carriedTx{tx: tx})
}

// WithOwnTx puts a transaction that db began in a context.
func (db *DB) WithOwnTx(ctx context.Context, tx *sql.Tx) context.Context {
	return context.WithValue(ctx, txKey{}, carriedTx{tx, db})
}

// TxFrom returns the transaction in ctx or nil, and the DB that began it or nil.
// To write Millrace's tables in it, use instance.Instance.TxIn, which checks its database.
func TxFrom(ctx context.Context) (*sql.Tx, *DB) {
	carried, _ := ctx.Value(txKey{}).(carriedTx)
	return carried.tx, carried.db
}
