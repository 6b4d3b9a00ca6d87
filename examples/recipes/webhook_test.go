package recipes_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/examples/recipes"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

const (
	secret = "the provider's secret"
	event  = `{"event_id": "evt-1", "order": "A", "cents": 1999}`
)

func newShop(t *testing.T) *routertest.Harness {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	_, err := h.DB.Exec("CREATE TABLE receipts (order_id TEXT, cents INTEGER)") // no unique key, so a double would show
	require.NoError(t, err)
	return h
}

func post(webhook http.Handler, body, key string) int {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	req, answer := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Signature", hex.EncodeToString(mac.Sum(nil)))
	webhook.ServeHTTP(answer, req)
	return answer.Code
}

func booked(t *testing.T, h *routertest.Harness) (cents int) {
	h.RequireNoPoison()
	require.NoError(t, h.DB.QueryRow("SELECT COALESCE(SUM(cents), 0) FROM receipts").Scan(&cents))
	return cents
}

func TestAWebhookCountsOnce(t *testing.T) {
	h := newShop(t)
	webhook := recipes.Webhook(h.Router, h.DB, []byte(secret))

	var copies sync.WaitGroup
	for range 8 {
		copies.Go(func() { assert.Equal(t, http.StatusNoContent, post(webhook, event, secret)) })
	}
	copies.Wait()
	h.RunUntilIdle()
	require.Equal(t, 1999, booked(t, h))

	require.Equal(t, http.StatusNoContent, post(webhook, event, secret))
	require.Equal(t, http.StatusNoContent, post(webhook, `{"event_id": "evt-2", "order": "A", "cents": 1}`, secret))
	h.RunUntilIdle()
	require.Equal(t, 2000, booked(t, h))
}

func TestAWebhookRefusesWhatItCannotCount(t *testing.T) {
	h := newShop(t)
	webhook := recipes.Webhook(h.Router, h.DB, []byte(secret))

	require.Equal(t, http.StatusBadRequest, post(webhook, event, "another secret"))
	for _, body := range []string{"{", `{"cents": 1}`, strings.Replace(event, "evt-1", strings.Repeat("x", 256), 1), event + strings.Repeat(" ", 1<<20)} {
		require.Equal(t, http.StatusBadRequest, post(webhook, body, secret), "%.40s", body)
	}
	h.RunUntilIdle()
	require.Zero(t, booked(t, h))
}

func TestAWebhookWithoutItsDatabaseAsksForTheEventAgain(t *testing.T) {
	h := newShop(t)
	closed := testenv.NewDatabase(t, "sqlite").Open(t)
	require.NoError(t, closed.Close())
	require.Equal(t, http.StatusServiceUnavailable, post(recipes.Webhook(h.Router, closed, []byte(secret)), event, secret))
}
