package docs_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

type Payment struct {
	ID, Account string
	Cents       int64
}

var Paid = router.NewTopic[Payment]("order.paid")

// pay is the producer.
func pay(ctx context.Context, r *router.Router, db *sql.DB, p Payment) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, "INSERT INTO payments (id) VALUES (?)", p.ID); err != nil {
		return err
	}
	if err := Paid.Publish(ctx, r, tx, p, outbox.ID(p.ID), outbox.Key(p.Account)); err != nil {
		return err
	}
	return tx.Commit()
}

// listen registers the consumer. Call it before r.Run.
func listen(r *router.Router) {
	Paid.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, p Payment) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO ledger (account, cents) VALUES (?, ?)", p.Account, p.Cents)
		return err
	}, router.Ordered())
}

func TestComingFromExample(t *testing.T) {
	h := routertest.New(t, router.Config{})
	_, err := h.DB.ExecContext(t.Context(), "CREATE TABLE payments (id TEXT); CREATE TABLE ledger (account TEXT, cents INTEGER)")
	require.NoError(t, err)
	listen(h.Router)

	require.NoError(t, pay(t.Context(), h.Router, h.DB, Payment{ID: "1", Account: "a", Cents: 250}))
	h.RunUntilIdle()
	h.Duplicate()

	var total int
	require.NoError(t, h.DB.QueryRowContext(t.Context(), "SELECT SUM(cents) FROM ledger").Scan(&total))
	require.Equal(t, 250, total)
}
