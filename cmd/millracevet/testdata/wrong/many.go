package wrong

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

func batches(r *router.Router, db *sql.DB, pool *pgxpool.Pool) {
	paid.HandleBatch(r, "a", func(ctx context.Context, tx *sql.Tx, all []int) error {
		for _, n := range all {
			db.Exec(insert, n)                            // want pool
			if _, err := tx.Exec(insert, n); err != nil { // want ignored
				slog.ErrorContext(ctx, "cannot book", "error", err)
				continue
			}
		}
		return tx.Commit() // want ends
	})
	paid.HandleBatch(r, "b", pgxrouter.Handler(func(ctx context.Context, _ pgx.Tx, all []int) error {
		batch := new(pgx.Batch)
		for _, n := range all {
			batch.Queue(insert, n)
		}
		return pool.SendBatch(ctx, batch).Close() // want pool
	}))
}

func requests(r, another *router.Router, db *sql.DB, ask router.Request[int, string]) {
	ask.Handle(r, "a", func(ctx context.Context, tx *sql.Tx, n int) (string, error) {
		db.Exec(insert)                            // want pool
		paid.Send(ctx, another, n)                 // want another router
		ask.Submit(ctx, r, tx, "id", n)            // want Request.Submit can fail
		if _, err := tx.Exec(insert); err != nil { // want ignored
			return "failed", nil
		}
		return "done", tx.Commit() // want ends
	})
}
