package cron

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Promise: Schedules.
func TestTicks(t *testing.T) {
	const berlin = "CRON_TZ=Europe/Berlin "
	for name, c := range map[string]struct {
		expression, after string
		want              []string
	}{
		"a zone":                 {"CRON_TZ=Asia/Shanghai 0 2 * * *", "2027-01-01T00:00:00Z", []string{"2027-01-02T02:00:00+08:00", "2027-01-03T02:00:00+08:00"}},
		"no zone is UTC":         {"@daily", "2027-01-01T07:00:00+08:00", []string{"2027-01-01T00:00:00Z"}},
		"seconds":                {" */20\t* * * * * ", "2027-01-01T00:00:19.9Z", []string{"2027-01-01T00:00:20Z", "2027-01-01T00:00:40Z"}},
		"every":                  {"@every 90m", "2027-01-01T00:10:00Z", []string{"2027-01-01T01:30:00Z", "2027-01-01T03:00:00Z"}},
		"last day":               {"0 0 L * *", "2028-02-01T00:00:00Z", []string{"2028-02-29T00:00:00Z", "2028-03-31T00:00:00Z"}},
		"either day":             {"0 0 5 * or MON", "2027-01-01T00:00:00Z", []string{"2027-01-04T00:00:00Z", "2027-01-05T00:00:00Z"}},
		"both days":              {"0 0 0 1-7 * AND SAT", "2027-01-31T00:00:00Z", []string{"2027-02-06T00:00:00Z", "2027-03-06T00:00:00Z"}},
		"Unix weekdays":          {"0 9 * * 1-5", "2027-01-01T00:00:00Z", []string{"2027-01-01T09:00:00Z", "2027-01-04T09:00:00Z"}},
		"a rare day":             {berlin + "0 0 29 2 *", "2096-03-01T00:00:00Z", []string{"2104-02-29T00:00:00+01:00"}},
		"the end of a leap year": {berlin + "0 12 * * *", "2040-12-30T13:00:00Z", []string{"2040-12-31T12:00:00+01:00", "2041-01-01T12:00:00+01:00"}},
		"skipped hour":           {berlin + "30 2 * * *", "2027-03-27T12:00:00Z", []string{"2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"}},
		"skipped ticks are one":  {berlin + "0,30 2,3 * * *", "2027-03-27T12:00:00Z", []string{"2027-03-28T03:00:00+02:00", "2027-03-28T03:30:00+02:00"}},
		"skipped midnight":       {"CRON_TZ=America/Sao_Paulo @daily", "2018-11-03T12:00:00Z", []string{"2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"}},
		"skipped hour, hourly":   {berlin + "30 * * * *", "2027-03-28T00:00:00Z", []string{"2027-03-28T01:30:00+01:00", "2027-03-28T03:30:00+02:00"}},
		"repeated hour":          {berlin + "30 2 * * *", "2027-10-30T12:00:00Z", []string{"2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"}},
		"inside the repeat":      {berlin + "30 2 * * *", "2027-10-31T02:10:00+01:00", []string{"2027-11-01T02:30:00+01:00"}},
		"just after the repeat":  {berlin + "0 3 * * *", "2027-10-30T12:00:00Z", []string{"2027-10-31T03:00:00+01:00"}},
		"repeated hour, hourly":  {berlin + "30 * * * *", "2027-10-31T00:00:00Z", []string{"2027-10-31T02:30:00+02:00", "2027-10-31T02:30:00+01:00", "2027-10-31T03:30:00+01:00"}},
	} {
		e, err := Parse(c.expression)
		require.NoError(t, err, name)
		tick, err := time.Parse(time.RFC3339, c.after)
		require.NoError(t, err)
		for _, want := range c.want {
			tick = e.Next(tick)
			assert.Equal(t, want, tick.In(e.zone).Format(time.RFC3339), name)
		}
	}
}

// Promise: Schedules.
func TestADailyScheduleTicksOnceOnEveryDay(t *testing.T) {
	zones := []string{"Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll"}
	rapid.Check(t, func(t *rapid.T) {
		e, err := Parse(fmt.Sprintf("CRON_TZ=%s %d %d * * *",
			rapid.SampledFrom(zones).Draw(t, "zone"), rapid.IntRange(0, 59).Draw(t, "minute"), rapid.IntRange(0, 4).Draw(t, "hour")))
		require.NoError(t, err)
		day := time.Date(rapid.IntRange(2020, 2045).Draw(t, "year"), 1, 1, 12, 0, 0, 0, e.zone)
		first := e.Next(day)
		for tick, days := first, 0; days < 370; tick, days = e.Next(tick), days+1 {
			day = day.AddDate(0, 0, 1)
			if tick.In(e.zone).YearDay() != day.YearDay() || days%37 == 0 && !e.latest(first, day).Equal(tick) {
				t.Fatalf("on %s the tick is %s, and the latest is %s", day, tick.In(e.zone), e.latest(first, day))
			}
		}
	})
}

func TestTheLatestOfMillionsOfTicks(t *testing.T) {
	e, err := Parse("* * * * JAN *")
	require.NoError(t, err)
	first := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, "2030-01-31 23:59:59", e.latest(first, first.AddDate(10, 6, 0)).UTC().Format(time.DateTime))
}

func TestBadExpressions(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "no fields",
		"CRON_TZ=UTC":                    "no fields",
		"0 2 * *":                        "5 to 6 fields",
		"0 25 * * *":                     "25",
		"@sometimes":                     "@sometimes",
		"@every 1500ms":                  "whole number of seconds",
		"@every -1s":                     "whole number of seconds",
		"0 0 * * or MON":                 "needs both a day of the month and a day of the week",
		"0 0 1 * and":                    "and",
		"0 0 1 * and SAT#2":              "never fires",
		"0 12 * * ? *":                   "no field for the year",
		"0 0 1 FEB/3 *":                  "list the months",
		"0 0 *-5 * *":                    "must stand alone",
		"0 0 1,* * MON":                  "must stand alone",
		"0 0 30 2 *":                     "never fires",
		"CRON_TZ=Europe/Rome 0 0 31 4 *": "never fires",
		"CRON_TZ=Mars/Base 0 2 * * *":    "unknown time zone Mars/Base",
		"CRON_TZ=Local 0 2 * * *":        "can differ between instances",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want, text)
	}
}
