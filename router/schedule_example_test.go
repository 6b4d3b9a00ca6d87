package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/router"
)

func ExampleTopic_Schedule() {
	a := newApp()
	type Check struct{ Zone string }
	checks := router.NewTopic[Check]("rates.check")

	checks.Schedule(a.Router, "rates", "CRON_TZ=Asia/Shanghai * * * * * *", func(tick time.Time) Check {
		return Check{Zone: tick.Location().String()}
	})
	checks.Handle(a.Router, "fetch", func(_ context.Context, _ *sql.Tx, c Check) error {
		a.said <- fmt.Sprint("fetching the rates for ", c.Zone)
		return nil
	})
	a.print(1)
	// Output: fetching the rates for Asia/Shanghai
}
