//go:build integration

package integration_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/router"
)

// BenchmarkRowSize measures the bytes that a message leaves in the database, for docs/production.md.
func BenchmarkRowSize(b *testing.B) {
	const messages, perTx = 50_000, 1000
	for driver, sizeOf := range map[string]struct{ refresh, query string }{
		"mysql":    {"ANALYZE TABLE ", "SELECT data_length + index_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?"},
		"postgres": {"ANALYZE ", "SELECT pg_total_relation_size($1::text)"},
	} {
		b.Run(driver, func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			db := testenv.NewDatabase(b, driver).Open(b)
			r, err := router.New(ctx, router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: driver}}, db)
			require.NoError(b, err)
			paid, handled := router.NewTopic[[]byte]("order.paid"), make(chan struct{}, 2*messages)
			paid.Handle(r, "ledger", func(context.Context, *sql.Tx, []byte) error { handled <- struct{}{}; return nil })
			ended := make(chan error)
			go func() { ended <- r.Run(ctx) }()

			for range messages / perTx {
				tx, err := db.BeginTx(ctx, nil)
				require.NoError(b, err)
				for range perTx {
					require.NoError(b, paid.Publish(ctx, r, tx, make([]byte, 256)))
				}
				require.NoError(b, tx.Commit())
			}
			for range messages {
				testenv.Receive(b, handled)
			}
			stop()
			require.NoError(b, <-ended)

			stored := teststore.Of(b, r.Store())
			for _, table := range []string{stored.Sent().Table(), stored.Recorded().Table()} {
				_, err := db.ExecContext(b.Context(), sizeOf.refresh+table)
				require.NoError(b, err)
				var size float64
				require.NoError(b, db.QueryRowContext(b.Context(), sizeOf.query, table).Scan(&size))
				b.ReportMetric(size/messages, "B/"+table)
			}
		})
	}
}
