//go:build integration

package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestADatabaseThatHangsSpoilsNoOther(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			db, link := testenv.NewDatabase(t, driver).Link(t)
			hung, up := newShop(t, db, router.TransportConfig{}), newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
			fleet := must(admin.NewFleet(hung.Admin, up.Admin))(t)
			fleet.SetPatience(500 * time.Millisecond)
			link.Stall()
			var status admin.FleetStatus
			testenv.Eventually(t, "the other service", func() bool { status = fleet.Status(t.Context()); return len(status.Services) == 1 })
			assert.Equal(t, up.Service(), status.Services[0].Service)
			assert.Contains(t, reasons(status.Unchecked), hung.Service()+" cannot be read: no answer")
			link.Heal()
			testenv.Eventually(t, "both services", func() bool { return len(fleet.Status(t.Context()).Services) == 2 })
		})
	}
}
