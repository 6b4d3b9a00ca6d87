package router

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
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
// But the service is not ready while the transport refuses a subscription, or has closed it and no new one works.
// A backend from [backends.Wrap] cannot tell an outage from a mistake, so there any failure to subscribe counts.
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
			// A broker's denial may be a token that has expired, which is an outage of all instances at once.
			if err := r.subscribeError(r.subscription(h)); err != nil && (r.transport == tables.TransportCustom || !errors.Is(err, backends.ErrDenied)) {
				return fmt.Sprintf("handler %s cannot subscribe to the transport: %s", h.name, r.inPublic(err))
			}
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

// inPublic returns an error's text for anyone who asks, so with no secret and no address that was dialled.
func (r *Router) inPublic(err error) string {
	if _, dialled := errors.AsType[net.Error](err); dialled {
		return "it does not answer"
	}
	return envelope.Text(strings.Join(strings.Fields(r.db().Redact.Text(err.Error())), " "), 300)
}

func (r *Router) subscribeError(sub backends.Subscription) error {
	if backend, ok := r.backend.(interface {
		SubscribeError(backends.Subscription) error
	}); ok && r.transport != tables.TransportLocal {
		return backend.SubscribeError(sub)
	}
	return nil
}

// reportSubscriptions tells operators which subscriptions the backend cannot make. A report expires unless it is repeated.
func (r *Router) reportSubscriptions(ctx context.Context) {
	reported := map[*handler]bool{}
	timing.Every(ctx, time.Second, func() {
		for _, h := range r.handlers {
			cause, queue := r.subscribeError(r.subscription(h)), tables.HandlerQueue(r.cfg.Service, h.name)
			if cause == nil && !reported[h] {
				continue
			}
			if !reported[h] {
				r.log.Error("the handler cannot subscribe to the transport; trying until it can", "handler", h.name, "error", cause)
			}
			err := r.db().Write(ctx, func(ctx context.Context, db sqldb.Querier) error {
				if cause == nil {
					return tables.Disconnects.Delete(ctx, db, queue)
				}
				return tables.Disconnects.Report(ctx, db, queue, tables.ErrorText(db.Redact.Text(cause.Error())))
			})
			if reported[h] = cause != nil; err != nil && ctx.Err() == nil {
				r.db().Trouble("report the state of a subscription", err)
			}
		}
	})
}
