package console_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
)

const token = "0123456789abcdef"

func TestWhoIsLetIn(t *testing.T) {
	s := newShop(t, console.Config{})
	open, locked := s.console(console.Config{}), s.console(console.Config{Token: token})
	own := s.console(console.Config{Operator: func(r *http.Request) string { return r.Header.Get("User") }})
	const local, remote = "127.0.0.1:5000", "192.0.2.1:5000"
	for _, c := range []struct {
		name                     string
		console                  *console.Console
		from, host, header, with string
		status                   int
		actor                    string
	}{
		{"localhost", open, local, "localhost:8377", "", "", 303, "@"},
		{"IPv6", open, "[::1]:5000", "[::1]:8377", "", "", 303, "@"},
		{"another name for loopback", open, local, "localhost.example:8377", "", "", 403, ""},
		{"another machine", open, remote, "localhost", "", "", 403, ""},
		{"through a proxy", open, local, "localhost", "X-Forwarded-For", "192.0.2.1", 403, ""},
		{"another site", open, local, "localhost", "Sec-Fetch-Site", "cross-site", 403, ""},
		{"another port", open, local, "localhost:8377", "Origin", "http://localhost:3000", 403, ""},
		{"no token", locked, local, "localhost", "", "", 401, ""},
		{"a wrong token", locked, remote, "ops.example", "password", token + "0", 401, ""},
		{"the token", locked, remote, "ops.example", "password", token, 303, "night-shift (console, 192.0.2.1)"},
		{"not signed in", own, local, "localhost", "", "", 403, ""},
		{"signed in", own, remote, "ops.example", "User", "on-call", 303, "on-call"},
	} {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/act?do=pause&handler=sms", nil)
		req.RemoteAddr, req.Host = c.from, c.host
		if c.header == "password" {
			req.SetBasicAuth("night-shift", c.with)
		} else if c.header != "" {
			req.Header.Set(c.header, c.with)
		}
		answer := httptest.NewRecorder()
		c.console.ServeHTTP(answer, req)
		require.Equal(t, c.status, answer.Code, c.name)

		done, err := s.r.Admin().Audit(t.Context(), 0, 1)
		require.NoError(t, err)
		require.Equal(t, c.actor != "", done[0].Action == "pause", c.name)
		require.Contains(t, done[0].Actor, c.actor, c.name)
		require.NoError(t, s.r.Admin().Resume(t.Context(), "sms"))
	}
}

func TestReadOnly(t *testing.T) {
	s := newShop(t, console.Config{ReadOnly: true})
	s.incident(1)
	s.prepare("charged")
	for _, page := range []string{"", "poison", "entries", "entry?entry=1", "prepared"} {
		require.NotRegexp(t, `method="post"|"confirm\?|name="do"`, s.get(page).html, page)
	}
	for _, page := range []string{"act?do=discard&all=1", "act?do=pause&outbox=1", "correct?entry=1"} {
		require.Equal(t, http.StatusForbidden, s.do(http.MethodPost, page, nil).status, page)
	}
	require.Contains(t, s.get("audit").text(), "No changes yet")
}

func TestListenAndServe(t *testing.T) {
	s := newShop(t, console.Config{})
	_, err := console.New(s.r.Admin(), console.Config{Token: "short"})
	require.ErrorContains(t, err, "shorter than 16")
	c := s.console(console.Config{})
	_, err = c.Listen("0.0.0.0:0")
	require.ErrorContains(t, err, "set a token")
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
	stop()
	require.NoError(t, testenv.Receive(t, ended))
}
