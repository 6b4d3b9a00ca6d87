package saga_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// One instance in a hundred is running, and one in ten thousand is stuck.
func BenchmarkAdminOverAMillionInstances(b *testing.B) {
	for _, driver := range testenv.Drivers() {
		b.Run(driver, func(b *testing.B) {
			ctx, db := b.Context(), testenv.NewDatabase(b, driver).Open(b)
			r, err := router.New(ctx, router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: driver}}, db)
			require.NoError(b, err)
			defer r.Close()
			id := map[string]string{"sqlite": "CAST(n AS BLOB)", "mysql": "n", "postgres": "n::text::bytea"}[driver]
			_, err = db.ExecContext(ctx, fmt.Sprintf(`INSERT INTO millrace_sagas (service, saga, id, status, version, state, progress, created_at, updated_at)
				WITH RECURSIVE k(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM k WHERE i < 999)
				SELECT 'shop', 'checkout', %s, CASE WHEN n %% 10000 = 0 THEN 'stuck' WHEN n %% 100 = 0 THEN 'running' ELSE 'completed' END, 1, '{}', '{}', n, n
				FROM (SELECT 1000000 + 1000 * x.i + y.i AS n FROM k x, k y) numbers ORDER BY n`, id))
			require.NoError(b, err)

			for name, filter := range map[string]admin.SagaFilter{"all": {}, "stuck": {Status: admin.SagaStuck}, "idle": {Idle: time.Hour}} {
				b.Run(name, func(b *testing.B) {
					for f := filter; b.Loop(); {
						page, err := r.Admin().Sagas(ctx, f)
						require.NoError(b, err)
						require.Len(b, page.Items, 100)
						f.After = page.Next
					}
				})
			}
			b.Run("status", func(b *testing.B) {
				for b.Loop() {
					status, err := r.Admin().Status(ctx)
					require.NoError(b, err)
					require.EqualValues(b, 100, status.Sagas[0].Stuck)
				}
			})
		})
	}
}
