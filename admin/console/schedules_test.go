package console_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
)

// leapDay has a tick so rarely that none comes during a test.
func leapDay(s *site) {
	shipped.Schedule(s.Instance, "leap", "CRON_TZ=Asia/Shanghai 0 2 29 2 *", func(tick time.Time) []byte {
		if tick.Year() == 2001 {
			panic("no <b>rates</b> for 2001")
		}
		return []byte("{}")
	})
}

func TestAScheduleIsPausedSkippedAndResumed(t *testing.T) {
	s := newSite(t, console.Config{Operator: func(*http.Request) string { return "night <shift>" }}, leapDay)
	list := s.awaitText("schedules", "Fire Pause")
	assert.Regexp(t, `Expression 0 2 29 2 \* Zone Asia/Shanghai Topic order.shipped Catches up all Last tick none yet Next tick \d+-02-29 02:00:00\+08:00 in `, list.text())

	pause := s.address(list, "do=pause-schedule")
	paused := s.post(pause)
	assert.Regexp(t, "Paused schedule leap.*Paused by night <shift> since 2", paused.text())
	assert.Regexp(t, `(?s)data-while="paused-leap".*id="paused-leap"`, paused.html)
	assert.Contains(t, s.post(pause).text(), "Already done: nothing was changed for schedule leap.")
	overview := s.get("")
	assert.Contains(t, overview.text(), "Schedule leap is paused, by night <shift> since 2")
	assert.Equal(t, "schedules#schedule-leap", s.address(overview, "schedules#"))
	assert.Contains(t, paused.html, `id="schedule-leap"`)

	s.Stored().TickAt(time.Unix(1, 0))
	due := s.get("schedules")
	resume := s.address(due, "do=resume-schedule")
	assert.Regexp(t, "Resume schedule leap.*It publishes \\d+ ticks from 1970.*, and drops no tick.*First due tick 1970-01-01 08:00:01", s.get(resume).text())
	ask := s.address(due, "do=skip-schedule")
	skip := s.address(s.get(ask), "act?")
	skipped := s.post(skip)
	assert.Contains(t, skipped.text(), "Dropped the due ticks of schedule leap.")
	assert.Contains(t, s.post(skip).text(), "Nothing was changed: schedule leap has no tick that is due")
	resumed := s.post(s.address(skipped, "do=resume-schedule"))
	assert.Regexp(t, "Resumed schedule leap.*Last tick none yet", resumed.text())
	assert.NotContains(t, resumed.text(), "night")
	for _, address := range []string{ask, resume, "confirm?do=remove-schedule&schedule=leap"} {
		stale := s.do(http.MethodGet, address, nil)
		assert.Regexp(t, "too late to .* schedule leap", stale.text())
		assert.NotContains(t, stale.html, "act?")
	}

	audit := s.get("audit")
	assert.Regexp(t, "resumed schedule leap .* skipped schedule leap, ticks from 1970.* paused schedule leap", audit.text())
	assert.Equal(t, 3, strings.Count(audit.html, `href="schedules#schedule-leap"`))

	s.base = s.mount(console.Config{ReadOnly: true})
	assert.NotContains(t, s.get("schedules").html, "do=")
	assert.Equal(t, http.StatusForbidden, s.do(http.MethodPost, pause, nil).status)
}

func TestAFireThatIsSentTwiceNamesOneTick(t *testing.T) {
	s := newSite(t, console.Config{}, leapDay)
	fire := s.address(s.get(s.address(s.awaitText("schedules", "Fire Pause"), "do=fire-schedule")), "act?")
	at := func(tick string) answer {
		a := s.do(http.MethodPost, fire, url.Values{"tick": {tick}})
		s.AwaitStatus(s.Instance, "the tick's message", func(status admin.Status) bool { return status.Cron[0].FiredTick.IsZero() })
		return a
	}
	assert.Contains(t, at("").text(), "Asked an instance to publish a tick of schedule leap.")
	shown := regexp.MustCompile(`Last fired tick (\S+ \S+)`).FindStringSubmatch(s.get("schedules").text())
	require.NotNil(t, shown)
	assert.Contains(t, at(" ").text(), "Already done")
	again := at(shown[1])
	assert.Contains(t, again.text(), "Already done")
	assert.NotContains(t, again.text(), "none yet")
	done, err := s.Instance.Admin().Audit(t.Context(), 0, 0)
	require.NoError(t, err)
	require.Len(t, done, 1)
	assert.Equal(t, s.address(s.get("audit"), "message?"), s.address(again, "message?"))
	s.awaitText(s.address(again, "message?"), "sms consumed")

	at("2020-02-29 02:00:00+08:00")
	s.AwaitState(s.Instance, "shop/leap@2020-02-28T18:00:00Z", admin.Consumed)
	for tick, why := range map[string]string{"yesterday": "write a time with its offset", "2999-01-01T00:00:00Z": "Nothing was changed: 2999-01-01T00:00:00Z is in the future"} {
		refused := at(tick)
		assert.Contains(t, refused.text(), why)
		assert.Contains(t, refused.html, `value="`+tick+`"`, "a refusal keeps the form")
	}
	at("2001-06-01T00:00:00Z")
	assert.Regexp(t, "leap failing .* It could not make its message.*no <b>rates</b> for 2001", s.get("schedules").text())
}

func TestOnlyAScheduleThatNobodyRunsIsRemoved(t *testing.T) {
	s := newSite(t, console.Config{}, leapDay)
	assert.NotContains(t, s.awaitText("schedules", "Fire Pause").text(), "Remove")
	assert.Contains(t, s.post("act?do=remove-schedule&schedule=leap").text(), "Nothing was changed: an instance still runs schedule leap")

	s.Stored().AddSchedule("shop", "old", "order.paid", "0 0 */2 * MON")
	s.fleet(console.Config{})
	list := s.get(s.address(s.get(""), "@shop/schedules#schedule-old"))
	s.base += "@shop/"
	assert.Regexp(t, `old overdue .*0 0 \*/2 \* MON Zone UTC .* It is overdue by .*, and no instance runs it`, list.text())
	ask := s.address(list, "do=remove-schedule")
	remove := s.address(s.get(ask), "act?")
	removed := s.post(remove)
	assert.Contains(t, removed.text(), "Removed schedule old.")
	assert.NotContains(t, removed.html, `id="schedule-old"`)
	assert.Contains(t, s.post(remove).text(), `Nothing was changed: service shop has no schedule "old"`)
	assert.Equal(t, http.StatusNotFound, s.do(http.MethodGet, ask, nil).status)
}
