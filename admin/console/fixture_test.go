package console_test

import (
	"context"
	"database/sql"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

var (
	paid    = router.NewTopic[[]byte]("order.paid")
	shipped = router.NewTopic[[]byte]("order.shipped")
)

// shop is a running service whose console is mounted under a prefix. Its ledger has a bug until it is fixed.
type shop struct {
	*testing.T
	r     *router.Router
	db    *sql.DB
	fixed atomic.Bool
	base  string
}

// newShop lets each of more register things before the shop runs.
func newShop(t *testing.T, cfg console.Config, more ...func(*shop)) *shop {
	t.Helper()
	t.Parallel()
	s := &shop{T: t, db: testenv.NewDatabase(t, "sqlite").Open(t)}
	var err error
	s.r, err = router.New(t.Context(), router.Config{
		Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"},
		Retry: router.RetryConfig{Attempts: 2, Initial: time.Millisecond, Later: []time.Duration{}},
	}, s.db, router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	paid.HandleExternal(s.r, "ledger", s.book, router.Ordered(), router.AllowKeyless())
	paid.Handle(s.r, "warehouse", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
		return shipped.Publish(ctx, s.r, tx, []byte(`{"parcels":1}`))
	})
	shipped.HandleExternal(s.r, "sms", func(context.Context, []byte) error { return nil })
	for _, register := range more {
		register(s)
	}

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.r.Run(ctx) }()
	t.Cleanup(func() { stop(); require.NoError(t, <-ended) })
	testenv.Receive(t, s.r.Running())
	s.base = s.mount(cfg)
	return s
}

// complete adds the token that [shop.do] sends, unless cfg says who may enter.
func (s *shop) complete(cfg console.Config) console.Config {
	if cfg.Logger = testenv.Logger(s); cfg.Token == "" && cfg.Operator == nil {
		cfg.Token = token
	}
	return cfg
}

func (s *shop) console(cfg console.Config) *console.Console {
	c, err := console.New(s.r.Admin(), s.complete(cfg))
	require.NoError(s, err)
	return c
}

func (s *shop) mount(cfg console.Config) string {
	mux := http.NewServeMux()
	mux.Handle("/ops/millrace/", s.console(cfg))
	server := httptest.NewServer(mux)
	s.Cleanup(server.Close)
	return server.URL + "/ops/millrace/"
}

func (s *shop) book(ctx context.Context, payload []byte) error {
	switch text := string(payload); {
	case s.fixed.Load() || strings.Contains(text, "EUR"):
		return nil
	case strings.Contains(text, "JPY"):
		return fmt.Errorf("book %s: no exchange rate for JPY", router.Message(ctx).ID)
	case strings.Contains(text, "null"):
		panic("the currency is nil")
	default:
		return middleware.Permanent(fmt.Errorf("cannot read %s", text))
	}
}

func order(currency string) string { return `{"amount":1250,"currency":` + currency + `}` }

func (s *shop) publish(id, payload string, opts ...outbox.Option) {
	s.Helper()
	_, err := paid.Send(s.Context(), s.r, []byte(payload), append(opts, outbox.ID(id))...)
	require.NoError(s, err)
}

func (s *shop) prepare(id string) {
	s.Helper()
	_, err := paid.Prepare(s.Context(), s.r, []byte(order(`"EUR"`)), outbox.ID(id))
	require.NoError(s, err)
}

// incident poisons n orders alike and then one by a panic, whose entry is therefore n+1.
func (s *shop) incident(n int) {
	s.Helper()
	for i := range n {
		s.publish(fmt.Sprint("order-", i), order(`"JPY"`), outbox.Key(fmt.Sprint("account-", i)))
	}
	s.awaitPoison(n)
	s.publish("panicky", order("null"))
	s.awaitPoison(n + 1)
}

func (s *shop) await(what string, done func(admin.Status) bool) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		status, err := s.r.Admin().Status(s.Context())
		require.NoError(s, err)
		return done(status)
	})
}

func (s *shop) awaitPoison(n int) {
	s.Helper()
	s.await(fmt.Sprint(n, " poison"), func(status admin.Status) bool { return status.Handlers[0].Poison == int64(n) })
}

func (s *shop) awaitState(id string, want admin.State) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprint(id, " to be ", want), func() bool {
		logs, err := s.r.Admin().Trace(s.Context(), id)
		require.NoError(s, err)
		return logs[0].State == want
	})
}

// answer is a page, after any redirects.
type answer struct {
	status int
	header http.Header
	html   string
}

func (s *shop) do(method, page string, form url.Values) answer {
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

func (s *shop) ok(method, page string, form url.Values) answer {
	s.Helper()
	a := s.do(method, page, form)
	require.Equal(s, http.StatusOK, a.status, a.text())
	return a
}

func (s *shop) get(page string) answer  { s.Helper(); return s.ok(http.MethodGet, page, nil) }
func (s *shop) post(page string) answer { s.Helper(); return s.ok(http.MethodPost, page, nil) }

var tags = regexp.MustCompile(`<[^>]*>`)

// text is what a reader sees.
func (a answer) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(a.html, " "))), " ")
}

// address returns the first link or form target that contains part.
func (s *shop) address(a answer, part string) string {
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
func (s *shop) confirm(from answer, part string) answer {
	s.Helper()
	return s.post(s.address(s.get(s.address(from, part)), "act?"))
}
