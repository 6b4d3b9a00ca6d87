package docs_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

type Day struct{ Date string }

var Settle = router.NewTopic[Day]("day.settle")

func settleNightly(r *router.Router) {
	Settle.Schedule(r, "nightly", "CRON_TZ=Asia/Shanghai 0 2 * * *", func(tick time.Time) Day {
		return Day{Date: tick.AddDate(0, 0, -1).Format(time.DateOnly)}
	})
	Settle.Handle(r, "settlement", func(ctx context.Context, tx *sql.Tx, day Day) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO settlements (day) VALUES (?)", day.Date)
		return err
	})
}

func TestThreeNightsAreSettled(t *testing.T) {
	h := routertest.New(t, router.Config{})
	_, err := h.DB.Exec("CREATE TABLE settlements (day TEXT PRIMARY KEY)")
	require.NoError(t, err)
	settleNightly(h.Router)

	h.Advance(72 * time.Hour)
	require.Len(t, routertest.Published(h, Settle), 3)
	h.RequireNoPoison()
}
