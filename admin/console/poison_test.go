package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
)

func TestReplayReachesOnlyWhatWasConfirmed(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(3)
	require.Contains(t, s.get("").text(), "ledger has 4 poison messages, and 3 keys on hold")
	groups := s.get("poison")
	require.Contains(t, groups.text(), "book #: no exchange rate for JPY")

	question := s.get(s.address(groups, "do=replay&group="))
	require.Contains(t, question.text(), "Replay 3 messages?")
	s.Pay("order-99", testshop.Order(`"JPY"`))
	s.AwaitFailures(5)

	s.Fixed.Store(true)
	require.Contains(t, s.post(s.address(question, "act?")).text(), "Job 1: replay 3 messages")
	s.AwaitState(s.Instance, "order-2", admin.Consumed)
	s.AwaitFailures(2)
	require.Contains(t, s.get("entries?state=replayed").text(), "order-1")

	require.Contains(t, s.confirm(s.get("poison?error=nil"), "do=discard&error=").text(), `Discarded 1 message (error "nil").`)
	s.AwaitState(s.Instance, "panicky", admin.Discarded)
	s.AwaitFailures(1)
}

func TestAnEntryThatSomeoneElseResolved(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	question := s.get("confirm?do=discard&entry=1&entry=2")
	s.post("act?do=discard&entry=1")
	require.Contains(t, s.do(http.MethodGet, "confirm?do=discard&entry=1&entry=2", nil).text(), "still open: entry 1 was discarded")

	late := s.do(http.MethodPost, s.address(question, "act?"), nil)
	require.Contains(t, late.html, `id="outcome" class="notice warn"`)
	require.Contains(t, late.text(), "Finished: 1 discarded, 1 skipped.")
	require.Contains(t, late.text(), "discard entry 1:")
	require.NotContains(t, s.get("entry?entry=1").html, "do=replay")
	require.Equal(t, http.StatusConflict, s.do(http.MethodGet, "confirm?do=replay&entry=1", nil).status)
}

func TestCorrectedReplay(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	entry := s.get("entry?entry=1")
	require.Contains(t, entry.text(), "Attempt 2 panic: the currency is nil Stack goroutine")

	refused := s.do(http.MethodPost, s.address(entry, "correct?"), url.Values{"payload": {`{"currency": EUR}`}})
	require.Equal(t, http.StatusBadRequest, refused.status)
	require.Contains(t, refused.text(), `invalid character 'E' looking for beginning of value {"currency": EUR} {"currency": EUR}`, "the draft is kept")

	s.ok(http.MethodPost, s.address(entry, "correct?"), url.Values{"payload": {"{\r\n\"currency\": \"EUR\"}"}, "answer": {"replay"}})
	s.AwaitState(s.Instance, "panicky", admin.Consumed)
	require.Equal(t, testshop.Order("null"), s.get("payload?entry=1").html)
	require.Equal(t, "{\n\"currency\": \"EUR\"}", s.get("payload?entry=1&corrected=1").html) //nolint:testifylint // the bytes matter
}

func TestEntriesComeInPages(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(51)
	first := s.get("entries?handler=ledger")
	require.Equal(t, 50, strings.Count(first.html, `name="entry"`))
	second := s.get(s.address(first, "after="))
	require.Equal(t, 2, strings.Count(second.html, `name="entry"`))
	require.NotContains(t, second.text(), "Next page")
}

func TestUsersTextStaysText(t *testing.T) {
	s := newSite(t, console.Config{})
	const id, markup = "a/../b?c=<i>&d\n\xff", "</textarea><script>alert(1)</script>"
	payload := markup + "\x1b\u202e"
	s.Pay(id, payload)
	s.AwaitFailures(1)

	entry := s.get("entry?entry=1")
	message := s.get(s.address(entry, "message?"))
	for _, page := range []answer{s.get(""), s.get("poison"), s.get("entries"), s.get("confirm?do=replay&all=1"), entry, message} {
		require.Contains(t, page.text(), markup+`\x1b\u202e`)
		require.NotContains(t, page.html, "<script>alert")
		require.NotContains(t, page.html, "<i>")
		require.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	}
	require.Contains(t, entry.text(), "A text field would not keep this payload intact")

	download := s.get(s.address(message, "payload?"))
	require.Equal(t, payload, download.html)
	require.Equal(t, "application/octet-stream", download.header.Get("Content-Type"))
}

func TestPayloadsThatAreNotShownWhole(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Pay("binary", "EUR\xff\x00")
	s.Pay("large", strings.Repeat("EUR", 1<<18))
	s.Pay("deep", strings.Repeat("[", 5000)+`"EUR"`+strings.Repeat("]", 5000))
	require.Contains(t, s.get("message?id=binary").text(), "45 55 52 ff 00 |EUR..| binary, 5 B")
	require.Contains(t, s.get("message?id=large").text(), "768 KiB. This is its start")
	for _, id := range []string{"large", "deep"} {
		require.Less(t, len(s.get("message?id="+id).html), 100<<10)
	}
}
