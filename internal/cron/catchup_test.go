package cron

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/tables"
)

func TestCatchingUpNamesTheTicks(t *testing.T) {
	first := time.Date(2027, 3, 1, 1, 0, 0, 0, time.UTC)
	now := first.Add(200 * time.Minute)
	for want, d := range map[string]tables.Definition{
		"publishes 4 ticks from 2027-03-01 01:00:00Z to 2027-03-01 04:00:00Z, and drops no tick":                                  {Expression: "@hourly", CatchUpAll: true},
		"publishes the tick of 2027-03-01 04:00:00Z, and drops 3 ticks from 2027-03-01 01:00:00Z to 2027-03-01 03:00:00Z":         {Expression: "@hourly"},
		"publishes 3 ticks from 2027-03-01 02:00:00Z to 2027-03-01 04:00:00Z, and drops the tick of 2027-03-01 01:00:00Z":         {Expression: "@hourly", CatchUpAll: true, CatchUpWithin: 3 * time.Hour},
		"publishes no tick, and drops 4 ticks from 2027-03-01 01:00:00Z to 2027-03-01 04:00:00Z":                                  {Expression: "@hourly", CatchUpWithin: time.Minute},
		"publishes the tick of 2027-03-01 04:20:00Z, and drops over 1000 ticks from 2027-03-01 01:00:00Z to 2027-03-01 04:19:59Z": {Expression: "@every 1s"},
	} {
		assert.Equal(t, want, CatchingUp(tables.Schedule{Definition: d, Next: first}, now))
		assert.Empty(t, CatchingUp(tables.Schedule{Definition: d, Next: first}, first.Add(-1)))
	}
}
