package console_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/outbox"
)

func TestABlankOrUnknownFilterNeverCallsAListEmpty(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	s.Pay("reminder", "{}", outbox.After(time.Hour))
	for page, want := range map[string]string{
		"poison?topic=+&message=+&words=+": "1 message", "poison?state=replayed": "1 message", "entries?group=+": "panicky", "scheduled?id=+": "reminder",
		"entries?words=PANICKY+nil": "panicky", "entries?words=nil+rate": "No match", "waiting?handler=legder": `has no handler "legder"`,
		"entries?state=bogus": `The filter is not applied: "bogus" is not the state of an entry.*panicky`,
	} {
		assert.Regexp(t, want, s.do(http.MethodGet, page, nil).text(), page)
	}
	assert.Contains(t, s.do(http.MethodGet, "sagas?idle=soon", nil).html, `value="soon"`, "a refusal keeps the form")
}

func TestAStaleConfirmationOffersNoAction(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(0)
	s.Prepare("charge")
	s.Pay("twin", "{}", outbox.After(time.Hour))
	cancel := s.address(s.get("confirm?do=cancel&id=twin"), "act?")
	s.Pay("twin", "{}", outbox.After(time.Hour))
	assert.Regexp(t, "have changed since you were asked.*Cancel 2 messages", s.do(http.MethodPost, cancel, nil).text())
	s.AwaitState(s.Instance, "twin", admin.Scheduled)

	s.post("act?do=rollback&id=charge")
	s.post("act?do=discard&entry=1")
	for page, want := range map[string]string{
		"confirm?do=commit&id=charge": "it is rolled back", "confirm?do=cancel&id=panicky": "too late to cancel", "confirm?do=cancel&id=twin&topic=other": "no message with this id",
	} {
		stale := s.do(http.MethodGet, page, nil)
		assert.Contains(t, stale.text(), want)
		assert.NotContains(t, stale.html, "act?")
	}
	late := s.do(http.MethodPost, "correct?entry=1", url.Values{"payload": {`{"currency":"EUR"}`}})
	require.Equal(t, http.StatusConflict, late.status)
	assert.Contains(t, late.text(), "entry 1 was discarded")
	assert.NotContains(t, late.text(), "Replay corrected")
}
