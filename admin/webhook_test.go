package admin_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func sqliteShop(t *testing.T) *shop {
	t.Parallel()
	return shopOn(t, testenv.NewDatabase(t, "sqlite"), "sql")
}

func TestWebhookFormats(t *testing.T) {
	t.Parallel()
	for format, want := range map[string]string{
		"json":     "1 in the poison store; the most common error: <!channel> & <@all>",
		"slack":    "handler books: 1 in the poison store; the most common error: &lt;!channel&gt; &amp; &lt;@all&gt;",
		"dingtalk": "handler books: 1 in the poison store; the most common error: <!channel> & < @all>",
		"wecom":    "handler books: 1 in the poison store; the most common error: <!channel> & < @all>",
	} {
		t.Run(format, func(t *testing.T) {
			s, posts := sqliteShop(t), make(chan []byte, 10)
			server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
				assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
				body, _ := io.ReadAll(r.Body)
				posts <- body
			})
			s.Config.Alerts = router.AlertsConfig{Webhook: server.URL, Format: format, Lag: 300 * time.Millisecond}
			s.bury("1", "<!channel> & <@all>")
			s.start()

			body, text := testenv.Receive(t, posts), "[millrace] ALERT "+s.Config.Service+", "+want
			switch format {
			case "json":
				var alert admin.Alert
				require.NoError(t, json.Unmarshal(body, &alert))
				assert.WithinDuration(t, time.Now(), alert.At, time.Hour)
				assert.Equal(t, admin.Alert{Service: s.Config.Service, Kind: "poison", Subject: "handler books", Summary: want, Since: alert.At, At: alert.At}, alert)
			case "slack":
				assert.JSONEq(t, `{"text": "`+text+`"}`, string(body))
			default:
				assert.JSONEq(t, `{"msgtype": "text", "text": {"content": "`+text+`"}}`, string(body))
			}
		})
	}
}

func TestASilentWebhookHoldsUpNothing(t *testing.T) {
	s, called := sqliteShop(t), make(chan struct{}, 10)
	server := serve(t, func(http.ResponseWriter, *http.Request) {
		called <- struct{}{}
		<-t.Context().Done()
	})
	var p pager
	watch(t, s.Admin, admin.AlertConfig{Webhook: server.URL, Hook: p.hook, Lag: time.Hour})
	s.start()
	s.publish("1", "hopeless")
	testenv.Receive(t, called)
	s.publish("2", "fine")
	s.awaitBooked(1)
	must(s.Discard(t.Context(), admin.Selection{All: true}, admin.Bulk{}))(t)
	p.await(t, "+poison", "-poison")
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	select {
	case l <- string(p):
	default:
	}
	return len(p), nil
}

func TestAFailingWebhookIsTriedAgainAndNeverLogged(t *testing.T) {
	s, logged, delivered := sqliteShop(t), make(logLines, 100), make(chan string, 10)
	var calls atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch calls.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			http.Redirect(w, r, "/elsewhere/s3cret", http.StatusFound)
		case 3:
			_, _ = io.WriteString(w, `{"errcode": 310000, "errmsg": "bad token s3cret"}`)
		default:
			body, _ := io.ReadAll(r.Body)
			delivered <- string(body)
		}
	})
	a := s.Router(router.WithLogger(slog.New(slog.NewTextHandler(logged, nil)))).Admin()
	cfg := admin.AlertConfig{Webhook: server.URL + "/s3cret?token=s3cret", Format: "dingtalk"}
	expectLog := func(want string) {
		line := testenv.Receive(t, logged)
		assert.Contains(t, line, want)
		assert.NotContains(t, line, "s3cret")
		assert.NotContains(t, line, "127.0.0.1")
	}
	s.bury("1", "bug")
	stop := watch(t, a, cfg)
	expectLog("post to the webhook")
	must(s.Discard(t.Context(), admin.Selection{All: true}, admin.Bulk{}))(t)
	expectLog("status 302")
	expectLog("errcode 310000")
	assert.Contains(t, testenv.Receive(t, delivered), "ALERT")
	assert.Contains(t, testenv.Receive(t, delivered), "RECOVERED")
	stop()

	cfg.Webhook = "s3cret\x7f"
	err := a.Watch(t.Context(), cfg)
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "s3cret")
}
