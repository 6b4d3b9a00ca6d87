package main

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestCronAndInstances(t *testing.T) {
	b := sqliteBank(t)
	stopLedger := b.start()
	require.Contains(t, b.run(0, "cron list"), "no schedule")
	r := b.Router()
	b.topic.Schedule(r, "fees", "CRON_TZ=Asia/Shanghai 0 2 29 2 *", func(tick time.Time) int { return tick.Day() })
	stop := b.Start(r)
	testenv.Eventually(t, "both heartbeats", func() bool { return len(read[[]admin.Instance](b, 0, "instances")) == 2 })

	require.Contains(t, b.run(exitNotFound, "cron pause feez"), "it has fees")
	b.run(0, "cron pause fees")
	require.Contains(t, b.run(0, "cron pause fees"), "Already done")
	require.Regexp(t, `fees .* 0 2 29 2 \* +all .*PAUSED`, b.run(0, "cron list"))
	b.run(exitUsage, "cron fire fees --yes --tick tomorrow")
	b.run(exitRefused, "cron fire fees")
	fired := read[map[string]string](b, 0, "cron fire fees --yes --tick 2020-03-01T02:00:00+08:00")
	require.Equal(t, b.Config.Service+"/fees@2020-02-29T18:00:00Z", fired["id"])
	b.balances(1)
	shown := regexp.MustCompile(`2020-\S+ \S+`).FindString(b.run(0, "cron list"))
	again, _ := b.typing("", 0, "cron", "fire", "fees", "--yes", "--tick", shown)
	require.Contains(t, again, "Already done: that tick was fired, as message "+fired["id"])
	require.Contains(t, b.run(exitRefused, "cron skip fees --yes"), "no tick that is due")
	b.run(0, "cron resume fees")
	require.Contains(t, b.run(exitRefused, "cron remove fees"), "still runs")

	stopLedger()
	require.Regexp(t, `(?s)Instances running: 1.*ledger has no running instance since.*ledger .*NO INSTANCE since`, b.run(0, "status"))
	stop()
	require.Contains(t, b.run(0, "status"), "NO INSTANCE IS RUNNING")
	require.Regexp(t, `stopped .* forwarder, schedules fees`, b.run(0, "instances"))
	require.Equal(t, admin.RunStopped, read[[]admin.CronSchedule](b, 0, "cron list")[0].Presence.State)
	b.run(0, "cron pause fees")
	b.Stored().TickAt(time.Unix(1, 0))
	require.Regexp(t, `A resume of fees publishes \d+ ticks from 1970.*drops no tick`, b.run(0, "cron list"))
	require.Regexp(t, `is resumed. It publishes \d+ ticks from 1970.*drops no tick`, b.run(0, "cron resume fees"))
	b.run(0, "cron remove fees")
}

func TestAStoredScheduleKeepsAMeaningThatIsNowRefused(t *testing.T) {
	b := sqliteBank(t)
	b.Router()
	b.Stored().AddSchedule(b.Config.Service, "old", "paid", "0 0 0 1-31 * 6")
	require.Contains(t, b.run(0, "cron list"), "0 0 0 1-31 * 6")
	b.run(0, "cron skip old --yes")
	require.WithinDuration(t, time.Now(), read[[]admin.CronSchedule](b, 0, "cron list")[0].NextTick, 24*time.Hour, "it ticks on either day")
	b.run(0, "cron remove old")
}
