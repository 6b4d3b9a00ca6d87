package console_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/outbox"
)

func TestAgesCountOnTheDatabasesClock(t *testing.T) {
	s := newSite(t, console.Config{})
	db := instance.Of(s.Instance.Store())
	db.Advance(10 * time.Minute)
	s.Pay("timer", "{}", outbox.After(time.Hour))
	db.Advance(2 * time.Minute)
	assert.Regexp(t, `\b2m \d+s ago.*in 5[78]m|in 5[78]m.*\b2m \d+s ago`, s.get("scheduled").text())
}
