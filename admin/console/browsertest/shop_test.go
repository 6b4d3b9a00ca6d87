//go:build integration

package browsertest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/router"
)

const token = "0123456789abcdef"

// A site is the console of a running ledger, mounted under a prefix.
type site struct {
	*testshop.Ledger
	// link signs in, and leads to base.
	base, link string
}

// A setup is what a shop runs on.
type setup struct {
	driver, transport string
	instances         int
}

func newSite(t *testing.T, on setup, more ...func(*site, *router.Router)) *site {
	t.Helper()
	// The name of the second topic is long, and has no place to break a line.
	paid, shipped := testenv.Name(t, "paid"), testenv.Name(t, strings.Repeat("shipped", 10))
	s := &site{Ledger: testshop.NewLedger(testshop.New(t, testenv.NewDatabase(t, on.driver), on.transport), paid, shipped)}
	s.Config.Prepared = router.PreparedConfig{FirstCheck: time.Hour, Checks: 1}
	s.Config.Handlers = map[string]router.HandlerConfig{"sms": {Rate: 100, Breaker: router.BreakerConfig{Failures: 10}}}
	if on.transport == "amqp" {
		t.Cleanup(func() {
			testenv.WipeAMQP(t, s.Config.Service, paid, "ledger", "warehouse")
			testenv.WipeAMQP(t, s.Config.Service, shipped, "sms")
		})
	}
	for range on.instances {
		s.DB = s.Database.Open(t)
		r := s.Open()
		for _, register := range more {
			register(s, r)
		}
		s.Start(r)
	}

	pages, err := console.New(s.Instance.Admin(), console.Config{Token: token, Logger: testenv.Logger(t)})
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
