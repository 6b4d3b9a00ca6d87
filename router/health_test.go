package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func probe(h http.Handler) string {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/", nil))
	return fmt.Sprint(answer.Code, " ", strings.TrimSpace(answer.Body.String()))
}

// awaitHealth tries again, because a busy machine can make a probe time out.
func awaitHealth(s *shop, r *router.Router, liveness, readiness string) {
	s.Helper()
	testenv.Eventually(s, readiness, func() bool { return probe(r.Readiness()) == readiness })
	assert.Equal(s, liveness, probe(r.Liveness()))
}

func TestHealthFollowsTheRoutersLife(t *testing.T) {
	s := onSQLite(t)
	r, entered, release := s.Router(), make(chan struct{}), make(chan struct{})
	awaitHealth(s, r, "200 alive", "200 ready") // a publisher need not run

	s.Topic.Handle(r, "stock", func(context.Context, *sql.Tx, event) error {
		close(entered)
		<-release
		return nil
	})
	awaitHealth(s, r, "200 alive", "503 the router has not started yet")

	stop := s.Start(r)
	awaitHealth(s, r, "200 alive", "200 ready")

	s.Publish(r, 0)
	testenv.Receive(t, entered)
	go stop()
	awaitHealth(s, r, "200 alive", "503 the router is stopping")

	close(release)
	stop()
	awaitHealth(s, r, "503 the router has stopped", "503 the router is stopping")
}

func TestARouterThatFailedToStartIsNotAlive(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.Topic.Handle(r, "not a name", recorder("stock"))
	require.Error(t, r.Run(t.Context()))
	awaitHealth(s, r, "503 the router has stopped", "503 the router is stopping")
}
