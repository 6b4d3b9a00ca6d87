package saga_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

// Promise: Sagas.
func TestStuckInstanceIsReported(t *testing.T) {
	s := onSQLite(t)
	s.withCheckout()
	s.refusals.Store("charge", true)
	s.refusals.Store("release", true)
	routertest.Deliver(s.Harness, Placed, order)

	status, err := s.admin.Status(t.Context())
	require.NoError(t, err)
	require.Contains(t, status.Concerns, admin.Concern{
		Kind: "saga_stuck", Serious: true, Saga: "checkout", Subject: "Saga checkout", Text: "has 1 stuck instance, whose undo cannot finish",
		Detail: `instance "A", step reserve: the undo was refused: no release today`,
	})
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(s.Router.Collector()))
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Contains(t, scrape.Body.String(), `millrace_saga_instances{saga="checkout",service="test",status="stuck"} 1`)
	require.Contains(t, scrape.Body.String(), `millrace_saga_instances{saga="checkout",service="test",status="running"} 0`)

	ctx, stop := context.WithCancel(t.Context())
	alerts, ended := make(chan admin.Alert, 10), make(chan error)
	go func() {
		ended <- s.admin.Watch(ctx, admin.AlertConfig{Every: 10 * time.Millisecond, Lag: time.Hour, Hook: func(_ context.Context, a admin.Alert) error {
			alerts <- a
			return nil
		}})
	}()
	alert := testenv.Receive(t, alerts)
	stop()
	require.NoError(t, testenv.Receive(t, ended))
	require.Equal(t, admin.AlertSagaStuck, alert.Kind)
	require.Equal(t, "saga checkout", alert.Subject)
}

func TestListingPagesThroughEveryInstanceOnce(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		registerInvoice(s.Router, 24*time.Hour)
		account(s, func(*int) {})
		// The clock stands still, so these all change at the same time, and both sagas have the same ids.
		publishAll(s, []router.Topic[Order]{Placed}, Order{ID: "a"}, Order{ID: "b/1"}, Order{ID: "c"})
		s.Advance(time.Hour)
		routertest.Deliver(s.Harness, Paid, Order{ID: "a"})

		list := func(f admin.SagaFilter) (all []string) {
			for f.Limit = 1; ; {
				page, err := s.admin.Sagas(t.Context(), f)
				require.NoError(t, err)
				for _, i := range page.Items {
					all = append(all, fmt.Sprint(i.Saga, " ", i.ID))
				}
				if f.After = page.Next; f.After == "" {
					return all
				}
			}
		}
		older := []string{"invoice c", "account c", "invoice b/1", "account b/1"}
		require.Equal(t, append([]string{"invoice a", "account a"}, older...), list(admin.SagaFilter{}))
		require.Equal(t, older, list(admin.SagaFilter{Idle: time.Minute}))
		require.Equal(t, []string{"invoice c", "invoice b/1"}, list(admin.SagaFilter{Saga: "invoice", Status: admin.SagaRunning}))
		require.Equal(t, []string{"invoice a"}, list(admin.SagaFilter{Status: admin.SagaCompleted}))
		for _, bad := range []admin.SagaFilter{{Status: "late"}, {After: "nonsense"}} {
			_, err := s.admin.Sagas(t.Context(), bad)
			require.ErrorIs(t, err, admin.ErrRefused)
		}
	})
}
