package router

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// probeTimeout is under Kubernetes's default of one second, so that the probe learns the reason.
const probeTimeout = 900 * time.Millisecond

// Liveness answers 200 until the router has closed, and then 503. It asks no server, because a
// restart does not end an outage.
func (r *Router) Liveness() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if r.closed.Load() {
			http.Error(w, "the router has stopped", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "alive")
	})
}

// Readiness answers 200 while the database takes writes and, if there are handlers, [Router.Run] has
// subscribed them and is not stopping. Otherwise it answers 503 with the reason. An outage of the
// broker or of Redis leaves a service ready: messages wait in the outbox, and the inbox works without Redis.
// But the service is not ready while a backend has closed a subscription and no new one works.
func (r *Router) Readiness() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if reason := r.unready(req.Context()); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
}

func (r *Router) unready(ctx context.Context) (reason string) {
	if r.closed.Load() || r.draining.Load() {
		return "the router is stopping"
	}
	select {
	case <-r.running:
		for _, h := range r.handlers {
			if h.engine.Disconnected() {
				return fmt.Sprintf("handler %s cannot subscribe to the transport", h.name)
			}
		}
	default:
		r.mu.Lock()
		starting := r.started || len(r.handlers) > 0
		r.mu.Unlock()
		if starting {
			return "the router has not started yet"
		}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := r.db().CheckWritable(ctx)
	if err == nil {
		return ""
	}
	r.db().Trouble("check readiness", err)
	// The error may name hosts, and anyone can ask.
	if sqldb.IsReadOnly(err) || sqldb.IsRefusal(err) {
		return "the database takes no writes"
	}
	return "the database does not answer"
}
