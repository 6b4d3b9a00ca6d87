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
func (s *shop) awaitHealth(r *router.Router, liveness, readiness string) {
	s.Helper()
	testenv.Eventually(s, readiness, func() bool { return probe(r.Readiness()) == readiness })
	assert.Equal(s, liveness, probe(r.Liveness()))
}

func TestHealthFollowsTheRoutersLife(t *testing.T) {
	s := onSQLite(t)
	r, entered, release := s.router(), make(chan struct{}), make(chan struct{})
	s.awaitHealth(r, "200 alive", "200 ready") // a publisher need not run

	s.topic.Handle(r, "stock", func(context.Context, *sql.Tx, event) error {
		close(entered)
		<-release
		return nil
	})
	s.awaitHealth(r, "200 alive", "503 the router has not started yet")

	stop := s.run(r)
	s.awaitHealth(r, "200 alive", "200 ready")

	s.publish(r, 0)
	testenv.Receive(t, entered)
	go stop()
	s.awaitHealth(r, "200 alive", "503 the router is stopping")

	close(release)
	stop()
	s.awaitHealth(r, "503 the router has stopped", "503 the router is stopping")
}

func TestARouterThatFailedToStartIsNotAlive(t *testing.T) {
	s := onSQLite(t)
	r := s.router()
	s.topic.Handle(r, "not a name", recorder("stock"))
	require.Error(t, r.Run(t.Context()))
	s.awaitHealth(r, "503 the router has stopped", "503 the router is stopping")
}
