package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

func TestEveryConcernLeadsToItsSubject(t *testing.T) {
	s := newSite(t, console.Config{})
	s.post("act?do=pause&handler=sms")
	s.Stored().AddRetry("shop", "ledger", "order.paid", "unlucky")
	s.Stored().SetLimits("20/s", 10)

	overview := s.get("")
	assert.NotContains(t, overview.text(), "All clear")
	assert.Regexp(t, `ledger has 1 failed message to try again.*sms is paused, by ops \(console, \S+ since 2.*ledger ordered at most 20/s breaker closed`, overview.text())
	assert.Contains(t, s.get(s.address(overview, "troubled=1")).text(), "unlucky order.paid")
	assert.Contains(t, overview.html, `id="`+s.address(overview, "#handler-")[1:]+`"`)
}

func TestAnUnresolvedMessageIsDecidedAsPrepared(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Prepare("charge")
	assert.Regexp(t, `charge prepared .*Check now Roll back Commit .* Prepared 2\d{3}-.*next check`, s.get("message?id=charge").text())
	assert.NotRegexp(t, "(?i)committed", s.get("message?id=charge").text())
	s.Stored().Queued().SetAttempts(`[{"number":14}]`) // one check is left
	assert.Contains(t, s.post(s.address(s.get("prepared"), "do=recheck")).text(), "Asked for a check of message charge.")
	s.AwaitState(s.Instance, "charge", admin.Dead)

	overview := s.get("")
	assert.Regexp(t, "Topic order.paid has 1 prepared message that no check could decide.*Poison 0 Scheduled 0 Prepared 1", overview.text())
	assert.Regexp(t, "charge topic order.paid has no checker .* checks ran out", s.get(s.address(overview, "prepared?topic=")).text())
	assert.Contains(t, s.get("poison").text(), "No open poison")
	assert.Contains(t, s.do(http.MethodGet, "confirm?do=discard&entry=1", nil).text(), "would roll it back")
	entry := s.get("entry?entry=1")
	assert.NotContains(t, entry.html, "do=discard")

	question := s.get(s.address(entry, "do=commit"))
	assert.Contains(t, question.text(), `"currency": "EUR"`)
	assert.Contains(t, s.post(s.address(question, "act?")).text(), "Committed message charge.")
	assert.Contains(t, s.post(s.address(question, "act?")).text(), "Already done")
	assert.Equal(t, 1, strings.Count(s.get("audit").text(), "committed message"))
}

func TestBannersReportOnlyWhatHappened(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	assert.NotContains(t, s.get("poison?done=discard&n=999").text(), "Discarded 9")

	answer := httptest.NewRecorder()
	web := s.console(console.Config{Operator: func(*http.Request) string { return "ops" }})
	web.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/act?do=pause&handler=sms&back=.%2F%3Fspan%3D1h%23y%3D40", nil))
	next, place, _ := strings.Cut(answer.Header().Get("Location"), "#")
	assert.Regexp(t, `^\./\?done=\w+&span=1h y=40$`, next+" "+place)
	for _, shown := range []bool{true, false} {
		answer = httptest.NewRecorder()
		web.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, next[1:], nil))
		assert.Equal(t, shown, strings.Contains(answer.Body.String(), "Paused handler sms."))
	}

	question := s.get("confirm?do=discard&all=1")
	assert.Contains(t, question.text(), "panicky panic: the currency is nil")
	s.post("act?do=discard&entry=1")
	s.AwaitFailures(0)
	for _, stale := range []string{s.address(question, "act?"), "act?do=discard&entry=1"} {
		assert.Contains(t, s.post(stale).text(), "Already done")
	}
	assert.Equal(t, 1, strings.Count(s.get("audit").text(), "discarded"))
}

func TestGoingBackKeepsTheFilterAndStaysInTheConsole(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	question := s.get(s.address(s.get("poison?error=nil&handler=ledger"), "do=discard"))
	assert.Contains(t, question.html, `href="poison?error=nil&amp;handler=ledger">Go back`)
	for _, elsewhere := range []string{"https://example.com/x", "//example.com/", "../other/", "act?do=pause", "javascript:x"} {
		assert.Contains(t, s.get("confirm?do=discard&all=1&back="+url.QueryEscape(elsewhere)).html, `href="poison">Go back`)
	}
}

func TestAFilterWithNoMatchSaysSo(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	s.Pay("reminder", "{}", outbox.After(time.Hour))
	s.Prepare("charge")
	for page, all := range map[string]string{
		"scheduled?topic=x": "reminder", "prepared?id=x": "charge", "poison?error=x1": "2 messages", "entries?handler=x": "panicky",
	} {
		none := s.get(page)
		assert.Contains(t, none.text(), "No match. Clear the filter")
		bare, _, _ := strings.Cut(page, "?")
		assert.Contains(t, none.html, `<a href="`+bare+`">Clear`)
		assert.Contains(t, s.get(bare).text(), all)
	}
	assert.Contains(t, s.get("poison?handler=Ledger+&error=BOOK+%23:+no").text(), "1 message")
	assert.Contains(t, s.get("entries?group=abc").html, `<input type="hidden" name="group" value="abc">`)
}

func TestLongListsHaveANextPageAndTheirActions(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	for i := range 51 {
		s.Pay(fmt.Sprint("timer-", i), "{}", outbox.After(time.Hour+time.Duration(i)*time.Minute), outbox.Key("account-0"))
	}
	second := s.get(s.address(s.get("scheduled"), "after="))
	assert.Regexp(t, "Due timer-50 .* Cancel First page$", second.text())
	assert.Regexp(t, "Cancelled message timer-50.*First page", s.confirm(second, "do=cancel").text())
	assert.Contains(t, s.confirm(s.get("message?id=timer-7"), "do=cancel").text(), "timer-7 cancelled")

	s.Pay("behind", testshop.Order(`"EUR"`), outbox.Key("account-0"))
	s.AwaitStatus(s.Instance, "a blocked message", func(status admin.Status) bool { return status.Handlers[0].Blocked == 1 })
	assert.Contains(t, s.get("message?id=behind").text(), "ledger sent waits for order-0")
	first := s.get("search?q=account-0")
	assert.Regexp(t, "Written order-0 order.paid account-0 ledger dead warehouse .* Discard Replay behind order.paid account-0 ledger sent waits for order-0 .* Cancel", first.text())
	assert.Contains(t, s.get(s.address(first, "after=")).text(), "timer-0")
	assert.Contains(t, s.get(s.address(first, "do=replay")).text(), "Replay 1 message?")
}

func TestACorrectionIsNeverLostOrMistakenForTheOriginal(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	submit := func(payload string) answer {
		return s.do(http.MethodPost, "correct?entry=1", url.Values{"payload": {payload}})
	}
	assert.Contains(t, submit("{\r\n  \"amount\": 1250,\r\n  \"currency\": null\r\n}").text(), "Replay 1 message?", "no edit")
	assert.Regexp(t, `Not replayed.*Line 2, column 6: invalid character 'E'.* "é": EUR .*Handler ledger`, submit("{\n\"é\": EUR\n}").text())
	assert.Contains(t, submit("").text(), "Line 1, column 1")

	const both = `Original payload .*"currency": null .*Corrected payload .*"currency": "EUR"`
	s.ok(http.MethodPost, "correct?entry=1", url.Values{"payload": {testshop.Order(`"EUR"`)}, "answer": {"replay"}})
	assert.Regexp(t, both, s.get("entry?entry=1").text())
	message := s.get("message?id=panicky")
	assert.Regexp(t, both, message.text())
	assert.Regexp(t, `Timeline UTC [\d:.]+ 2\d{3}-\d\d-\d\d`, message.text())
	assert.Equal(t, "attachment; filename=panicky-corrected.json", s.get(s.address(message, "corrected=1")).header.Get("Content-Disposition"))

	s.Pay("../PAY: 7\r\n", "EUR")
	assert.Equal(t, "attachment; filename=PAY-7.txt", s.get("payload?topic=order.paid&id=..%2FPAY%3A+7%0D%0A").header.Get("Content-Disposition"))
}

func TestAuditRowsLink(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	a := s.Instance.Admin()
	_, err := a.Discard(t.Context(), admin.Selection{Filter: poison.Filter{Handler: "ledger"}}, admin.Bulk{})
	require.NoError(t, err)
	s.Prepare("charge")
	require.NoError(t, a.Settle(t.Context(), "", "charge", outbox.Rollback))
	require.NoError(t, a.Pause(t.Context(), "sms"))

	audit := s.get("audit")
	assert.Equal(t, "./#handler-sms", s.address(audit, "#handler"))
	assert.Equal(t, "message?id=charge", s.address(audit, "message?"))
	assert.Regexp(t, "order-0 .* discarded .* panicky .* discarded", s.get(s.address(audit, "action=")).text())
}

func TestTheBacklogChartKeepsPeaks(t *testing.T) {
	s := newSite(t, console.Config{})
	db := instance.Of(s.Instance.Store())
	now, err := db.Now(t.Context())
	require.NoError(t, err)
	db.Advance(now.Truncate(time.Minute).Add(time.Minute).Sub(now)) // so that both samples fall in one step
	s.post("act?do=pause&outbox=1")
	for i := range 7 {
		s.Pay(fmt.Sprint(i), testshop.Order(`"EUR"`))
	}
	s.get("")
	require.NoError(t, s.Instance.Admin().ResumeForwarding(t.Context()))
	s.AwaitStatus(s.Instance, "an empty outbox", func(status admin.Status) bool { return status.Outbox.Backlog < 7 })
	assert.Regexp(t, `page is open Outbox [0-6] .* Outbox 7 `, s.get("?span=1h").text())
}

func TestABlankTokenOrNameIsRefused(t *testing.T) {
	s := newSite(t, console.Config{})
	_, err := console.New(s.Instance.Admin(), console.Config{Token: strings.Repeat(" ", 20)})
	require.ErrorContains(t, err, "blank")
	for status, cfg := range map[int]console.Config{
		http.StatusUnauthorized: {Token: token},
		http.StatusForbidden:    {Operator: func(*http.Request) string { return " " }},
	} {
		req, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
		req.SetBasicAuth(" ", token)
		s.console(cfg).ServeHTTP(answer, req)
		assert.Equal(t, status, answer.Code)
	}
}
