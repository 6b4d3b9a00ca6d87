package saga_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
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
			teststore.Of(b, r.Store()).SagaCrowd("shop", "checkout", 10_000, teststore.Crowd{
				First: 1_000_000, Size: 1_000_000, Start: time.UnixMicro(0), Step: time.Microsecond, Payload: []byte("{}"),
			})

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
