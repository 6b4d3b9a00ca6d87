package console_test

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/router"
)

var (
	paid    = router.NewTopic[[]byte]("order.paid")
	shipped = router.NewTopic[[]byte]("order.shipped")
)

// A site is the console of a running ledger, mounted under a prefix.
type site struct {
	*testshop.Ledger
	base string
}

// newSite lets each of more register things before the shop runs.
func newSite(t *testing.T, cfg console.Config, more ...func(*site)) *site {
	t.Helper()
	t.Parallel()
	s := &site{Ledger: testshop.NewLedger(testshop.New(t, testenv.NewDatabase(t, "sqlite"), "sql"), paid.Name(), shipped.Name())}
	s.Config.Service = "shop"
	s.Open()
	for _, register := range more {
		register(s)
	}

	s.Start(s.Instance)
	s.base = s.mount(cfg)
	return s
}

// complete adds the token that [site.do] sends, unless cfg says who may enter.
func (s *site) complete(cfg console.Config) console.Config {
	if cfg.Logger = testenv.Logger(s); cfg.Token == "" && cfg.Operator == nil {
		cfg.Token = token
	}
	return cfg
}

func (s *site) console(cfg console.Config) *console.Console {
	c, err := console.New(s.Instance.Admin(), s.complete(cfg))
	require.NoError(s, err)
	return c
}

func (s *site) mount(cfg console.Config) string {
	mux := http.NewServeMux()
	mux.Handle("/ops/millrace/", s.console(cfg))
	server := httptest.NewServer(mux)
	s.Cleanup(server.Close)
	return server.URL + "/ops/millrace/"
}

// answer is a page, after any redirects.
type answer struct {
	status int
	header http.Header
	html   string
}

func (s *site) do(method, page string, form url.Values) answer {
	s.Helper()
	req := formRequest(s.T, method, s.base+page, form)
	req.SetBasicAuth("ops", token)
	return send(s.T, http.DefaultClient, req)
}

func formRequest(t *testing.T, method, address string, form url.Values) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}

func send(t *testing.T, client *http.Client, req *http.Request) answer {
	t.Helper()
	resp, err := client.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return answer{resp.StatusCode, resp.Header, string(body)}
}

func (s *site) ok(method, page string, form url.Values) answer {
	s.Helper()
	a := s.do(method, page, form)
	require.Equal(s, http.StatusOK, a.status, a.text())
	return a
}

func (s *site) get(page string) answer  { s.Helper(); return s.ok(http.MethodGet, page, nil) }
func (s *site) post(page string) answer { s.Helper(); return s.ok(http.MethodPost, page, nil) }

var tags = regexp.MustCompile(`<[^>]*>`)

// text is what a reader sees.
func (a answer) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(strings.ReplaceAll(a.html, "<wbr>", ""), " "))), " ")
}

// address returns the first link or form target that contains part.
func (s *site) address(a answer, part string) string {
	s.Helper()
	for _, found := range regexp.MustCompile(`(?:href|action)="([^"]*)"`).FindAllStringSubmatch(a.html, -1) {
		if address := html.UnescapeString(found[1]); strings.Contains(address, part) {
			return address
		}
	}
	require.FailNow(s, "no such address", "%q in %s", part, a.html)
	return ""
}

// confirm follows the first link that contains part, and submits the form there.
func (s *site) confirm(from answer, part string) answer {
	s.Helper()
	return s.post(s.address(s.get(s.address(from, part)), "act?"))
}
