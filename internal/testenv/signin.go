package testenv

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// SignIn requires that a console refuses a stranger, and then does with a sign-in link what the page's script does.
// It returns a function that loads one of that console's pages.
func SignIn(t testing.TB, link string) (browse func(page string) string) {
	t.Helper()
	base, form, found := strings.Cut(link, "signin#")
	require.True(t, found, "not a sign-in link: %s", link)
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	client := &http.Client{Jar: jar}
	load := func(method, page, body string, status int) string {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), method, base+page, strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		answer, err := client.Do(req)
		require.NoError(t, err)
		defer answer.Body.Close()
		html, err := io.ReadAll(answer.Body)
		require.NoError(t, err)
		require.Equal(t, status, answer.StatusCode, "%s %s", method, page)
		return string(html)
	}
	load(http.MethodGet, "", "", http.StatusUnauthorized)
	load(http.MethodPost, "signin", form, http.StatusOK)
	return func(page string) string { t.Helper(); return load(http.MethodGet, page, "", http.StatusOK) }
}
