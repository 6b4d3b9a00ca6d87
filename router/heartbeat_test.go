package router_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAPublishersMetricsSayWhoIsRunning(t *testing.T) {
	s := onSQLite(t)
	publisher := s.Router()
	assert.NotContains(t, scrape(s, publisher), "instances", "nothing is known yet")

	r := s.Router()
	s.Topic.Handle(r, "book", recorder("book"))
	s.Topic.Schedule(r, "yearly", "@yearly", minuteOf)
	stop := s.Start(r)
	expectSeries(s, publisher, series{
		"instances": 1, "outbox_instances": 1, "handler_instances book": 1, "schedule_instances yearly": 1,
		"no_instance_seconds": 0, "schedule_late_seconds yearly": 0, "schedule_failing yearly": 0, "schedule_paused yearly": 0,
	})

	stop()
	const year = 366 * 24 * time.Hour
	advance(publisher, year+time.Hour)
	got := expectSeries(s, publisher, series{"instances": 0, "handler_instances book": 0})
	assert.InDelta(t, (year + time.Hour).Seconds(), got["handler_no_instance_seconds book"], 120)
	assert.Greater(t, got["schedule_late_seconds yearly"], 3599.0)
}
