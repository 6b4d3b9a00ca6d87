//go:build integration

package browsertest_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

const token = "0123456789abcdef"

// shop is a running service whose console is mounted under a prefix. Its ledger has a bug until it is fixed.
type shop struct {
	*testing.T
	r     *router.Router
	db    *sql.DB
	fixed atomic.Bool
	// link signs in, and leads to base.
	base, link string

	// The name of shipped is long, and has no place to break a line.
	paid, shipped router.Topic[[]byte]
}

// A setup is what a shop runs on.
type setup struct {
	driver, transport string
	instances         int
}

func newShop(t *testing.T, on setup, more ...func(*shop, *router.Router)) *shop {
	t.Helper()
	database := testenv.NewDatabase(t, on.driver)
	s := &shop{T: t, db: database.Open(t)}
	s.paid, s.shipped = router.NewTopic[[]byte](testenv.Name(t, "paid")), router.NewTopic[[]byte](testenv.Name(t, strings.Repeat("shipped", 10)))
	cfg := router.Config{
		Service: testenv.Name(t, "shop"), Database: router.DatabaseConfig{Driver: on.driver},
		Retry:    router.RetryConfig{Attempts: 2, Initial: time.Millisecond, Later: []time.Duration{}},
		Prepared: router.PreparedConfig{FirstCheck: time.Hour, Checks: 1},
		Handlers: map[string]router.HandlerConfig{"sms": {Rate: 100, Breaker: router.BreakerConfig{Failures: 10}}},
	}
	if on.transport == "amqp" {
		cfg.Transport = router.TransportConfig{Kind: on.transport, URL: testenv.AMQPURL(t)}
		t.Cleanup(func() {
			testenv.WipeAMQP(t, cfg.Service, s.paid.Name(), "ledger", "warehouse")
			testenv.WipeAMQP(t, cfg.Service, s.shipped.Name(), "sms")
		})
	}
	for range on.instances {
		s.r = s.start(cfg, database.Open(t), more)
	}

	pages, err := console.New(s.r.Admin(), console.Config{Token: token, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/ops/millrace/", func(w http.ResponseWriter, r *http.Request) {
		// This is what a proxy's log would have.
		assert.NotContains(t, fmt.Sprint(r.RequestURI, r.Header), token)
		pages.ServeHTTP(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.base = server.URL + "/ops/millrace/"
	s.link = pages.SignInLink(s.base, "night shift")
	return s
}

// start runs one instance.
func (s *shop) start(cfg router.Config, db *sql.DB, more []func(*shop, *router.Router)) *router.Router {
	r, err := router.New(s.Context(), cfg, db, router.WithLogger(testenv.Logger(s)))
	require.NoError(s, err)
	s.paid.HandleExternal(r, "ledger", s.book, router.Ordered(), router.AllowKeyless())
	s.paid.Handle(r, "warehouse", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
		return s.shipped.Publish(ctx, r, tx, []byte(`{"parcels":1}`))
	})
	s.shipped.HandleExternal(r, "sms", func(context.Context, []byte) error { return nil })
	for _, register := range more {
		register(s, r)
	}

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	s.Cleanup(func() { stop(); require.NoError(s, <-ended) })
	testenv.Receive(s, r.Running())
	return r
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
	require.NoError(s, s.r.Outbox().Publish(s.paid.Name(), outbox.NewMessage([]byte(payload), append(opts, outbox.ID(id))...)))
}

func (s *shop) prepare(id string) {
	s.Helper()
	_, err := s.paid.Prepare(s.Context(), s.r, []byte(order(`"EUR"`)), outbox.ID(id))
	require.NoError(s, err)
}

// incident poisons n orders with the same error. Then one more order panics, and becomes entry n+1.
func (s *shop) incident(n int) {
	s.Helper()
	for i := range n {
		s.publish(fmt.Sprint("order-", i), order(`"JPY"`), outbox.Key(fmt.Sprint("account-", i)))
	}
	s.awaitPoison(n)
	s.publish("panicky", order("null"))
	s.awaitPoison(n + 1)
}

func (s *shop) awaitPoison(n int) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprint(n, " poison"), func() bool {
		status, err := s.r.Admin().Status(s.Context())
		require.NoError(s, err)
		return status.Handlers[0].Poison == int64(n)
	})
}

func (s *shop) awaitState(id string, want admin.State) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprint(id, " to be ", want), func() bool {
		logs, err := s.r.Admin().Trace(s.Context(), id)
		require.NoError(s, err)
		return logs[0].State == want
	})
}
