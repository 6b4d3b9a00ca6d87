// Package fromcontext is correct: it gives sqlc a connection that finds the transaction itself.
package fromcontext

import (
	"context"
	"database/sql"

	"github.com/millrace-go/millrace/examples/layers/withsqlc"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

type conn struct{ *sql.DB }

func (c conn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if tx, ok := store.TxFrom(ctx); ok {
		return tx.ExecContext(ctx, query, args...)
	}
	return c.DB.ExecContext(ctx, query, args...)
}

func register(r *router.Router, db *sql.DB) {
	queries := withsqlc.New(conn{db})
	router.NewTopic[int]("paid").Handle(r, "a", func(ctx context.Context, _ *sql.Tx, _ int) error {
		return queries.CreateShipment(ctx, withsqlc.CreateShipmentParams{})
	})
}
