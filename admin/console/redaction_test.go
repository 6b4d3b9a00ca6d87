package console_test

import (
	"context"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/redact"
	"github.com/millrace-go/millrace/router"
)

const card = "4000056655665556"

// unmasked does what a config does that sets both keys of redact to none.
func unmasked(s *site) {
	db := instance.Of(s.Instance.Store())
	db.Redact, db.RawDisplay = nil, true
}

// leak puts a card number in a poison entry's payload, metadata and error, and in a scheduled message.
// It returns the pages that show those.
func (s *site) leak() []string {
	payload, header := `{"amount":1250,"pan":"`+card+`"}`, outbox.Metadata("pan", card)
	s.Pay("declined", payload, outbox.Key("account-7"), header)
	s.Pay("later", payload, outbox.After(time.Hour), header)
	s.AwaitFailures(1)
	return []string{
		"", "poison", "entries", "entry?entry=1", "message?id=declined", "message?id=later", "follow?q=declined", "search?q=account-7", "scheduled",
		"confirm?do=replay&entry=1", "confirm?do=cancel&topic=order.paid&id=later",
	}
}

// behind returns the shop as another program shows it, which has the default masking and this hook.
func (s *site) behind(display func(string) string) *site {
	r, err := router.New(s.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}}, s.DB,
		router.WithLogger(testenv.Logger(s)), router.WithRedaction(redact.Hooks{Display: display}))
	require.NoError(s, err)
	s.Cleanup(func() { _ = r.Close() })
	masked := &site{Ledger: &testshop.Ledger{Shop: s.Shop, Instance: r}}
	masked.base = masked.mount(console.Config{})
	return masked
}

func TestWhatWasStoredBeforeTheHookIsMasked(t *testing.T) {
	plain := newSite(t, console.Config{}, unmasked)
	pages, s := plain.leak(), plain.behind(nil)
	for _, page := range append(pages, "payload?entry=1", "payload?topic=order.paid&id=later") {
		assert.NotContains(t, s.get(page).html, card, page)
	}
	assert.Equal(t, 5, strings.Count(plain.get("entry?entry=1").html, card), "error, attempt, metadata, payload and form")
	assert.Equal(t, 5, strings.Count(s.get("entry?entry=1").html, "[card ****5556]"))
	assert.Contains(t, s.get("payload?entry=1").header.Get("Content-Disposition"), "declined-masked.json")
}

// Promise: Redaction.
func TestAFilterCannotGuessAtMaskedText(t *testing.T) {
	plain := newSite(t, console.Config{}, unmasked)
	plain.leak()
	s := plain.behind(nil)
	assert.Contains(t, plain.get("entries?error="+card[:8]).text(), "declined")
	assert.Contains(t, s.get("entries?error=****5556").text(), "declined")
	for _, page := range []string{"entries?error=" + card[:8], "poison?error=" + card[:8], "search?q=" + card, "follow?q=" + card} {
		assert.NotContains(t, s.get(page).text(), "declined", page)
	}
	assert.Equal(t, http.StatusConflict, s.do(http.MethodGet, "confirm?do=discard&error="+card[:8], nil).status)
}

// Promise: Redaction.
func TestMaskedTextIsNeverReplayed(t *testing.T) {
	got, topic := make(chan string, 1), router.NewTopic[[]byte]("order.charged")
	s := newSite(t, console.Config{}, func(s *site) {
		topic.HandleExternal(s.Instance, "charge", func(ctx context.Context, payload []byte) error {
			err := s.Book(ctx, payload)
			if err == nil {
				got <- string(payload)
			}
			return err
		})
	})
	payload := `{"order_id":4000123412341234,"pan":` + card + `,"currency":"XXX"}`
	for n := range int64(2) {
		_, err := topic.Send(t.Context(), s.Instance, []byte(payload))
		require.NoError(t, err)
		s.AwaitStatus(s.Instance, "the entry", func(s admin.Status) bool { return s.Handlers[0].Poison == n+1 })
	}

	page := s.get("entry?entry=1")
	assert.NotContains(t, page.html, card)
	shown := html.UnescapeString(regexp.MustCompile(`(?s)<textarea[^>]*>(.*)</textarea>`).FindStringSubmatch(page.html)[1])
	assert.Contains(t, shown, "4000123412341234")
	edited := strings.Replace(shown, "XXX", "EUR", 1)

	dropsAField := s.behind(func(text string) string { return strings.ReplaceAll(text, "XXX", "") })
	assert.NotContains(t, dropsAField.get("entry?entry=1").html, "<textarea")
	for why, refusal := range map[string]answer{
		"stands for no card of this entry": s.do(http.MethodPost, "correct?entry=1", url.Values{"payload": {strings.Replace(edited, "5556", "1111", 1)}}),
		"would lose that part":             dropsAField.do(http.MethodPost, "correct?entry=1", url.Values{"payload": {edited}}),
	} {
		assert.Equal(t, http.StatusConflict, refusal.status)
		assert.Contains(t, refusal.text(), why)
	}

	for _, answer := range []string{"", "replay"} {
		assert.NotContains(t, s.ok(http.MethodPost, "correct?entry=1", url.Values{"payload": {edited}, "answer": {answer}}).html, card)
	}
	assert.Equal(t, strings.Replace(payload, "XXX", "EUR", 1), strings.Join(strings.Fields(testenv.Receive(t, got)), ""))
	s.Fixed.Store(true)
	s.post("act?do=replay&entry=2")
	assert.Equal(t, payload, testenv.Receive(t, got))
}

func TestADisplayHookThatPanicsShowsNothing(t *testing.T) {
	plain := newSite(t, console.Config{})
	pages, s := plain.leak(), plain.behind(func(text string) string { panic(text) })
	for _, page := range pages {
		assert.NotContains(t, s.get(page).html, "5556]", page)
	}
	assert.Contains(t, s.get("entry?entry=1").text(), "the redaction hook panicked")
}

// Promise: Redaction.
func TestAConsoleCanShowNoPayloads(t *testing.T) {
	s := newSite(t, console.Config{HidePayloads: true})
	const secret = "Lovelace"
	s.Pay("declined", `{"name":"`+secret+`","currency":"JPY"}`, outbox.Metadata("name", secret))
	s.Pay("later", secret, outbox.After(time.Hour))
	s.AwaitFailures(1)
	require.NoError(t, s.Instance.Admin().ReplayCorrected(t.Context(), 1, []byte(secret+" JPY")))
	s.AwaitFailures(1)

	for _, page := range []string{"entry?entry=1", "entry?entry=2", "message?id=declined", "message?id=later", "confirm?do=cancel&topic=order.paid&id=later"} {
		shown := s.get(page)
		assert.Contains(t, shown.text(), "This console shows no payloads.", page)
		for _, absent := range []string{secret, "Download", "<textarea", `form="correct"`} {
			assert.NotContains(t, shown.html, absent, page)
		}
	}
	assert.NotContains(t, s.get("search?q="+secret).text(), "declined")
	assert.Equal(t, http.StatusForbidden, s.do(http.MethodGet, "payload?entry=1", nil).status)
	assert.Equal(t, http.StatusForbidden, s.do(http.MethodPost, "correct?entry=2", url.Values{"payload": {"{}"}}).status)

	s.Fixed.Store(true)
	s.confirm(s.get("entry?entry=2"), "do=replay")
	s.AwaitState(s.Instance, "declined", admin.Consumed)
}

// Promise: Redaction.
func TestADownloadIsAudited(t *testing.T) {
	s := newSite(t, console.Config{ReadOnly: true, Operator: func(*http.Request) string { return "auditor" }}, unmasked)
	s.leak()
	assert.Contains(t, s.get("payload?entry=1").html, card)
	assert.Contains(t, s.get("payload?topic=order.paid&id=later").html, card)
	assert.Equal(t, http.StatusNotFound, s.do(http.MethodGet, "payload?entry=1&corrected=1", nil).status)

	actions, err := s.Instance.Admin().Audit(t.Context(), 0, 0)
	require.NoError(t, err)
	require.Len(t, actions, 2)
	for i, id := range []string{"later", "declined"} {
		assert.Equal(t, []string{"auditor", "download", id}, []string{actions[i].Actor, actions[i].Action, actions[i].MessageID})
	}
	assert.Contains(t, s.get("message?id=declined").text(), "auditor downloaded")

	s.Stored().Audit().RefuseNew("read only")
	unrecorded := s.do(http.MethodGet, "payload?entry=1", nil)
	assert.Contains(t, unrecorded.text(), "record the download in the audit log")
	assert.NotContains(t, unrecorded.html, card)
}
