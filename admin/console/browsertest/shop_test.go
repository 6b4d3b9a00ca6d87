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

func newShop(t *testing.T) *shop {
	t.Helper()
	s := &shop{T: t, db: testenv.NewDatabase(t, "sqlite").Open(t)}
	var err error
	s.r, err = router.New(t.Context(), router.Config{
		Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"},
		Retry: router.RetryConfig{Attempts: 2, Initial: time.Millisecond, Later: []time.Duration{}},
	}, s.db, router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	paid.HandleExternal(s.r, "ledger", s.book, router.Ordered())
	paid.Handle(s.r, "warehouse", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
		return shipped.Publish(ctx, s.r, tx, []byte(`{"parcels":1}`))
	})
	shipped.HandleExternal(s.r, "sms", func(context.Context, []byte) error { return nil })

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.r.Run(ctx) }()
	t.Cleanup(func() { stop(); require.NoError(t, <-ended) })
	testenv.Receive(t, s.r.Running())

	pages, err := console.New(s.r.Admin(), console.Config{Logger: testenv.Logger(t)})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/ops/millrace/", pages)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.base = server.URL + "/ops/millrace/"
	return s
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
