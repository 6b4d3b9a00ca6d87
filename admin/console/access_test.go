package console_test

import (
	"context"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
)

const token = "0123456789abcdef"

func TestAConsoleWithoutCredentialsIsNotMade(t *testing.T) {
	s := newSite(t, console.Config{})
	fleet, err := admin.NewFleet(s.Instance.Admin())
	require.NoError(t, err)
	_, err = console.New(s.Instance.Admin(), console.Config{ReadOnly: true})
	require.ErrorContains(t, err, "set Token, or set Operator")
	_, err = console.NewFleet(fleet, console.Config{Token: os.Getenv("A_VARIABLE_THAT_IS_NOT_SET")})
	require.ErrorContains(t, err, "set Token, or set Operator")
}

func TestWhoIsLetIn(t *testing.T) {
	s := newSite(t, console.Config{})
	locked := s.console(console.Config{Token: token})
	own := s.console(console.Config{Operator: func(r *http.Request) string { return r.Header.Get("User") }})
	const local, remote = "127.0.0.1:5000", "192.0.2.1:5000"
	for _, c := range []struct {
		name                         string
		console                      *console.Console
		from, password, header, with string
		status                       int
		actor                        string
	}{
		{"no token", locked, local, "", "", "", 401, ""},
		{"a wrong token", locked, remote, token + "0", "", "", 401, ""},
		{"the token", locked, remote, token, "", "", 303, "night-shift (console, 192.0.2.1)"},
		{"another site", locked, local, token, "Sec-Fetch-Site", "cross-site", 403, ""},
		{"another port", locked, local, token, "Origin", "http://localhost:3000", 403, ""},
		{"not signed in", own, local, "", "", "", 403, ""},
		{"signed in", own, remote, "", "User", "on-call", 303, "on-call"},
	} {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/act?do=pause&handler=sms", nil)
		req.RemoteAddr, req.Host = c.from, "localhost:8377"
		if c.password != "" {
			req.SetBasicAuth("night-shift", c.password)
		}
		if c.header != "" {
			req.Header.Set(c.header, c.with)
		}
		answer := httptest.NewRecorder()
		c.console.ServeHTTP(answer, req)
		require.Equal(t, c.status, answer.Code, c.name)

		done, err := s.Instance.Admin().Audit(t.Context(), 0, 1)
		require.NoError(t, err)
		require.Equal(t, c.actor != "", len(done) > 0 && done[0].Action == "pause", c.name)
		if c.actor != "" {
			require.Equal(t, c.actor, done[0].Actor, c.name)
			require.NoError(t, s.Instance.Admin().Resume(t.Context(), "sms"))
		}
	}
}

// A visitor is a browser without scripts: it asks for HTML, and keeps cookies.
type visitor struct {
	*testing.T
	client *http.Client
}

func newVisitor(t *testing.T) visitor {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return visitor{t, &http.Client{Jar: jar}}
}

func (v visitor) do(method, address string, form url.Values) answer {
	v.Helper()
	req := formRequest(v.T, method, address, form)
	req.Header.Set("Accept", "text/html")
	return send(v.T, v.client, req)
}

func TestBehindAProxyOnTheSameMachineOnlyTheTokenLetsIn(t *testing.T) {
	s := newSite(t, console.Config{})
	s.Incident(1)
	s.fleet(console.Config{})
	for name, c := range map[string]struct{ base, service string }{"one service": {s.mount(console.Config{}), ""}, "a fleet": {s.base, "@shop/"}} {
		target, err := url.Parse(c.base)
		require.NoError(t, err)
		// It adds no header, and has another prefix than the console.
		proxy := httptest.NewServer(http.StripPrefix("/millrace", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}))
		defer proxy.Close()
		pages, v := proxy.URL+"/millrace/"+c.service, newVisitor(t)

		for _, page := range []string{"", "entry?entry=1", "payload?entry=1", "audit", "follow?q=order-0", "no-such-page", "entry?entry=1&token=" + token} {
			refusal := v.do(http.MethodGet, pages+page, nil)
			assert.Equal(t, http.StatusUnauthorized, refusal.status, name, page)
			assert.NotRegexp(t, "shop ·|ledger|JPY|"+token, refusal.html, name, page)
		}
		assert.Equal(t, http.StatusUnauthorized, v.do(http.MethodPost, pages+"act?do=replay&all=1", nil).status, name)

		form := pages + s.address(v.do(http.MethodGet, pages+"entry?entry=1", nil), "signin?")
		address, err := url.Parse(form)
		require.NoError(t, err)
		form = address.ResolveReference(address).String() // without the "../", as a browser sends it
		for _, wrong := range []url.Values{{"name": {"ada"}, "token": {token + "0"}}, {"name": {" "}, "token": {token}}} {
			refusal := v.do(http.MethodPost, form, wrong)
			assert.Equal(t, http.StatusUnauthorized, refusal.status, name)
			assert.NotContains(t, refusal.html, token, name)
		}
		assert.Contains(t, v.do(http.MethodPost, form, url.Values{"name": {"Zoë; ops"}, "token": {token}}).text(), "Poison entry 1", name)
		assert.Equal(t, http.StatusOK, v.do(http.MethodGet, proxy.URL+"/millrace/", nil).status, name)
		v.do(http.MethodGet, pages+"payload?entry=1", nil)
		assert.Contains(t, v.do(http.MethodGet, pages+"audit", nil).text(), "Zoë; ops (console, 127.0.0.1)", name)
	}
}

func TestASessionIsOnlyAsGoodAsItsTokenAndItsAge(t *testing.T) {
	s := newSite(t, console.Config{})
	web, peer, other := s.console(console.Config{ReadOnly: true}), s.console(console.Config{}), s.console(console.Config{Token: token + "0"})
	synctest.Test(t, func(t *testing.T) {
		req, answer := formRequest(t, http.MethodPost, "/signin?back=//elsewhere.example/", url.Values{"name": {"ada"}, "token": {token}}), httptest.NewRecorder()
		req.Host = "ops.example"
		req.Header.Set("Origin", "https://ops.example") // behind a proxy that ends TLS
		web.ServeHTTP(answer, req)
		assert.Equal(t, ".///elsewhere.example/", answer.Header().Get("Location"), "it stays on this site")
		cookie, err := http.ParseSetCookie(answer.Header().Get("Set-Cookie"))
		require.NoError(t, err)
		assert.True(t, cookie.HttpOnly && cookie.Secure)
		assert.NotContains(t, cookie.String(), token)

		status := func(c *console.Console, value string) int {
			req, answer := formRequest(t, http.MethodGet, "/console.js", nil), httptest.NewRecorder()
			req.Header.Set("Cookie", cookie.Name+"="+value)
			c.ServeHTTP(answer, req)
			return answer.Code
		}
		assert.Equal(t, http.StatusOK, status(peer, cookie.Value), "another instance with the same token")
		assert.Equal(t, http.StatusUnauthorized, status(other, cookie.Value))
		for _, changed := range []string{"", "9" + cookie.Value, strings.Replace(cookie.Value, "ada", "bob", 1)} {
			assert.Equal(t, http.StatusUnauthorized, status(web, changed), changed)
		}
		time.Sleep(12*time.Hour + time.Second)
		assert.Equal(t, http.StatusUnauthorized, status(web, cookie.Value))
	})
}

func TestReadOnly(t *testing.T) {
	s := newSite(t, console.Config{ReadOnly: true})
	s.Incident(1)
	s.Prepare("charged")
	for _, page := range []string{"", "poison", "entries", "entry?entry=1", "prepared"} {
		require.NotRegexp(t, `method="post"|"confirm\?|name="do"`, s.get(page).html, page)
	}
	for _, page := range []string{"act?do=discard&all=1", "act?do=pause&outbox=1", "correct?entry=1"} {
		require.Equal(t, http.StatusForbidden, s.do(http.MethodPost, page, nil).status, page)
	}
	require.Contains(t, s.get("audit").text(), "No changes yet")
}

func TestListenAndServe(t *testing.T) {
	s := newSite(t, console.Config{})
	_, err := console.New(s.Instance.Admin(), console.Config{Token: "short"})
	require.ErrorContains(t, err, "shorter than 16")
	c := s.console(console.Config{})
	_, err = c.Listen("8377")
	require.ErrorContains(t, err, "write HOST:PORT")

	l, err := c.Listen(":0")
	require.NoError(t, err)
	require.Contains(t, l.Addr().String(), "127.0.0.1:")
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- c.Serve(ctx, l) }()
	s.base = "http://" + l.Addr().String() + "/"
	require.Contains(t, s.get("").text(), "All clear")
	assert.Equal(t, http.StatusUnauthorized, newVisitor(t).do(http.MethodGet, s.base, nil).status)
	assert.Equal(t, s.base+"signin#name=night+shift&token="+token, c.SignInLink(s.base, "night shift"))
	stop()
	require.NoError(t, testenv.Receive(t, ended))
}
