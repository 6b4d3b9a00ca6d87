package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
)

func TestTimelineAndSearch(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	s.Fixed.Store(true)
	s.post("act?do=replay&entry=1")
	s.AwaitState(s.Instance, "order-0", admin.Consumed)

	page := s.get("search?q=+%22order-0%22+")
	require.Regexp(t, "Timeline.*Outbox committed.*ledger attempt 1 failed.*ledger attempt 2 failed.*ledger became poison: entry 1"+
		".*replayed.*ledger consumed.*Messages it caused.*order.shipped", page.text())
	require.Contains(t, page.text(), "warehouse consumed")
	require.Contains(t, s.get(s.address(page, "message?id=0")).text(), "Caused by order-0")

	s.Pay("order-1", testshop.Order(`"EUR"`), outbox.Key("account-0"))
	require.Regexp(t, "2 messages.*order-1.*order-0", s.get("search?q=account-0").text())
	require.Contains(t, s.get("search?q=nobody").text(), "Nothing has that id or key")
}

func TestPauseAndResume(t *testing.T) {
	s := newSite(t, console.Config{})
	require.Contains(t, s.get("").text(), "All clear")
	for target, says := range map[string]string{"handler=ledger": "ledger is paused", "outbox=1": "The outbox is paused"} {
		paused := s.post(s.address(s.get(""), "do=pause&"+target))
		require.Contains(t, paused.text(), says)
		require.Contains(t, s.post(s.address(paused, "do=resume&"+target)).text(), "All clear")
	}
}

func TestOverviewShowsLagAndThroughput(t *testing.T) {
	s := newSite(t, console.Config{})
	s.post("act?do=pause&outbox=1")
	for _, id := range []string{"a", "b", "c"} {
		s.Pay(id, testshop.Order(`"EUR"`))
	}
	require.Contains(t, s.get("?span=1h").text(), "Outbox 3 Handlers 0")
	s.post("act?do=resume&outbox=1")
	s.AwaitState(s.Instance, "c", admin.Consumed)

	s.Stored().Sent().On("order.paid").SendAt(s.Stored().LastSent())
	instance.Of(s.Instance.Store()).Advance(time.Minute)
	require.Regexp(t, `Sent (0\.[68]|1|1\.2) Consumed`, s.get("").text(), "three to six messages in one step of five seconds")
	require.Regexp(t, `Consumed (0\.|[12])`, s.get("").text())

	// A subscription whose process is not running.
	s.Stored().MoveSubscription("shop", "warehouse", "idle")
	s.Pay("d", testshop.Order(`"EUR"`))
	s.AwaitStatus(s.Instance, "a backlog", func(status admin.Status) bool { return status.Handlers[0].Backlog == 1 })
	instance.Of(s.Instance.Store()).Advance(time.Minute)
	require.Contains(t, s.get("").text(), "idle is behind: its oldest message has waited 1m")
}

func TestScheduledAndPrepared(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Pay("reminder", testshop.Order(`"EUR"`), outbox.After(time.Hour))
	s.Prepare("charged")
	s.Prepare("declined")

	require.Regexp(t, "reminder order.paid .* in 59m", s.get("scheduled").text())
	require.Contains(t, s.confirm(s.get("scheduled"), "do=cancel").text(), "Nothing is scheduled")
	s.confirm(s.get("prepared"), "do=commit&id=charged")
	require.Contains(t, s.confirm(s.get("prepared"), "do=rollback&id=declined").text(), "Nothing is undecided")
	s.AwaitState(s.Instance, "charged", admin.Consumed)
	s.AwaitState(s.Instance, "declined", admin.RolledBack)
	require.Regexp(t, `rolled back message "declined".*committed message "charged".*cancelled message "reminder"`, s.get("audit").text())
	for id, state := range map[string]string{"reminder": " cancelled", "declined": " rolled back"} {
		require.Contains(t, s.get("message?id="+id).text(), id+state)
	}
}

func TestBadRequestsSayWhy(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	for _, c := range []struct {
		method, page, says string
		status             int
	}{
		{"GET", "nowhere", "no such page", 404},
		{"GET", "act?do=discard&all=1", "no such page", 404},
		{"GET", "entry?entry=7", "no such poison entry", 404},
		{"GET", "entry?entry=-1", "give a whole number", 400},
		{"GET", "message?id=nobody", "no record of message", 404},
		{"GET", "confirm?do=replay", "nothing is selected", 409},
		{"POST", "act?do=discard&group=", "nothing is selected", 409},
		{"POST", "act?do=discard&group=%zz&handler=ledger", "cannot be read", 400},
		{"POST", "act?do=replay&all=1&rate=fast", "give a whole number", 400},
		{"POST", "act?do=pause&handler=nobody", "nobody", 404},
		{"POST", "act?do=dance", "no such action", 400},
		{"POST", "correct?entry=1", "no payload", 400},
	} {
		a := s.do(c.method, c.page, nil)
		require.Equal(t, c.status, a.status, c.page)
		require.Contains(t, a.text(), c.says, c.page)
	}
	require.Contains(t, s.get("audit").text(), "No changes yet")
}

func TestBehindStripPrefix(t *testing.T) {
	s := newSite(t, console.Config{})
	mux := http.NewServeMux()
	mux.Handle("/a/b/", http.StripPrefix("/a/b", s.console(console.Config{})))
	server := httptest.NewServer(mux)
	defer server.Close()
	s.base = server.URL + "/a/b/"
	require.Contains(t, s.post("act?do=pause&handler=sms").text(), "sms is paused")
	require.Contains(t, s.get("console.css").header.Get("Content-Type"), "text/css")
}
