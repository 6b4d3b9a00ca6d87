package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
)

// sealing makes the router seal the topic paid, as its config would.
func sealing(s *site) {
	instance.Of(s.Instance.Store()).Sealer.Configure("", map[string]string{paid.Name(): seal.ModeRequire}, testkeys.New("k1"))
}

// Promise: Encryption.
func TestASealedEntryIsUnsealedAndCorrected(t *testing.T) {
	s := newSite(t, console.Config{}, sealing)
	s.Pay("declined", `{"pan":"`+card+`","currency":"JPY"}`)
	s.AwaitFailures(1)
	for _, page := range []string{"entry?entry=1", "message?id=declined", "payload?entry=1"} {
		assert.NotContains(t, s.get(page).html, card, page)
	}
	entry := s.get("entry?entry=1")
	assert.Contains(t, entry.text(), "Sealed with key k1")
	unseal, edit := s.address(entry, "unseal?"), url.Values{"payload": {`{"pan":"[card ****5556]","currency":"EUR"}`}, "answer": {"replay"}}

	for _, cfg := range []console.Config{{ReadOnly: true}, {HidePayloads: true}} {
		limited := &site{Ledger: s.Ledger, base: s.mount(cfg)}
		assert.NotContains(t, limited.get("entry?entry=1").html, "unseal?")
		assert.Equal(t, http.StatusForbidden, limited.do(http.MethodPost, unseal, nil).status)
	}
	keyless := s.behind(nil)
	for _, page := range []string{unseal, "correct?entry=1"} {
		assert.Contains(t, keyless.do(http.MethodPost, page, edit).text(), "get key k1: no key has this id")
	}
	hooked := s.behind(strings.ToLower)
	sealing(hooked)
	assert.Contains(t, hooked.do(http.MethodPost, "correct?entry=1", edit).text(), "hides part of this payload")

	opened := s.post(unseal)
	assert.NotContains(t, opened.html, card)
	assert.Contains(t, opened.text(), "[card ****5556]")
	assert.Contains(t, opened.html, `<form method="post" action="payload?entry=1">`)
	assert.JSONEq(t, `{"pan":"[card ****5556]","currency":"JPY"}`, s.post("payload?entry=1").html, "a download gives what is shown")
	assert.NotContains(t, s.get("payload?entry=1").html, "JPY", "no link unseals")
	correct := s.address(opened, "correct?")
	assert.Contains(t, s.do(http.MethodPost, correct, url.Values{"payload": {"{"}}).text(), "The original is JSON and this is not")
	assert.NotContains(t, s.ok(http.MethodPost, correct, edit).html, card)
	s.AwaitState(s.Instance, "declined", admin.Consumed)
	assert.Contains(t, s.get("message?id=declined").text(), "unsealed")

	d, err := s.Instance.Poison().Get(t.Context(), 1)
	require.NoError(t, err)
	require.True(t, seal.IsSealed(d.Corrected))
	plain, err := instance.Of(s.Instance.Store()).Sealer.Open(t.Context(), paid.Name(), d.Corrected)
	require.NoError(t, err)
	require.JSONEq(t, `{"pan":"`+card+`","currency":"EUR"}`, string(plain))
}

func TestAnEntryWhoseKeyIsAwayIsNotCorrectedBehindAMask(t *testing.T) {
	s := newSite(t, console.Config{}, sealing)
	s.Pay("declined", `{"pan":"`+card+`","currency":"JPY"}`)
	s.AwaitFailures(1)
	masked := s.behind(func(text string) string { return strings.ReplaceAll(text, card, "") })
	instance.Of(masked.Instance.Store()).Sealer.Configure("", map[string]string{paid.Name(): seal.ModeRequire}, testkeys.New("k2"))

	err := masked.Instance.Admin().ReplayCorrected(t.Context(), 1, []byte(`{"pan":"","currency":"EUR"}`))
	require.ErrorIs(t, err, admin.ErrRefused)
	require.ErrorContains(t, err, "get key k1")

	err = masked.Instance.Poison().ReplayCorrected(t.Context(), 1, []byte(`{"pan":"[card ****5556]","currency":"EUR"}`))
	require.ErrorContains(t, err, "the correction has a mask, but entry 1 does not open")
}
