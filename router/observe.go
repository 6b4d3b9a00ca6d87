package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/metrics"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/middleware"
)

// WithTracerProvider sets where spans go. Default: OpenTelemetry's global provider, even if that is set later.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(r *Router) { r.tracerProvider = provider }
}

// Collector returns the router's metrics, to register with Prometheus. Counters and histograms are
// this process's own. Gauges of what waits describe the whole service, and are read from the
// database at each scrape and at no other time. See docs/production.md.
func (r *Router) Collector() prometheus.Collector {
	return r.metrics.Collector(metrics.Source{DB: r.db(), Status: r.admin.Status, Degraded: r.Degraded})
}

// observedBackend counts and traces every send, the forwarder's and the direct ones.
type observedBackend struct {
	backends.Backend
	r *Router
}

func (r *Router) observed() backends.Backend {
	observed := observedBackend{r.backend, r}
	if r.transport == tables.TransportLocal {
		return localBackend{observed}
	}
	return observed
}

func (b observedBackend) Send(ctx context.Context, batch []backends.Outgoing) []error {
	return b.observe(ctx, batch, b.Backend.Send)
}

// Log lets the forwarder number its messages.
func (b observedBackend) Log() *heal.Log { return b.r.numbers }

// Stream lets the forwarder have each answer as it arrives, if the backend can do that.
func (b observedBackend) Stream() backends.Stream {
	stream := backends.StreamOf(b.Backend)
	if stream == nil {
		return nil
	}
	return func(ctx context.Context, batch []backends.Outgoing, answer func(int, error)) {
		b.observe(ctx, batch, func(ctx context.Context, batch []backends.Outgoing) []error {
			answers := make([]error, len(batch))
			stream(ctx, batch, func(i int, err error) { answers[i] = err; answer(i, err) })
			return answers
		})
	}
}

func (b observedBackend) observe(ctx context.Context, batch []backends.Outgoing, send func(context.Context, []backends.Outgoing) []error) []error {
	spans, began := b.r.tracing.StartSend(ctx, batch), time.Now()
	answers := send(ctx, batch)
	b.r.metrics.Sent(batch, answers, time.Since(began))
	b.r.tracing.EndSend(spans, batch, answers)
	b.r.noteTopics(batch)
	return answers
}

// localBackend lets the forwarder write into the handlers' queues by itself, in the transaction that claims a message.
type localBackend struct{ observedBackend }

var errNotCommitted = errors.New("the forwarder's transaction did not commit")

func (b localBackend) BeginLocalSend(ctx context.Context, batch []backends.Outgoing, answers []error) (end func(committed bool)) {
	spans, began := b.r.tracing.StartSend(ctx, batch), time.Now()
	return func(committed bool) {
		if committed { // otherwise the forwarder tries again, and that try is counted
			b.r.metrics.Sent(batch, answers, time.Since(began))
			b.r.noteTopics(batch)
		} else {
			answers = slices.Repeat([]error{errNotCommitted}, len(batch))
		}
		b.r.tracing.EndSend(spans, batch, answers)
	}
}

// observe counts and traces each attempt, and redacts its error. It belongs just inside Retry, where an attempt includes its commit.
func (r *Router) observe(h *handler) message.HandlerMiddleware {
	counts := r.metrics.Handler(h.name, h.topic)
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			defer msg.SetContext(msg.Context())
			began := time.Now()
			ctx, span := r.tracing.StartAttempt(msg.Context(), h.name, h.topic, msg)
			msg.SetContext(ctx)
			var out []*message.Message
			err := fault.Recover(func() (err error) {
				if err = queue.From(ctx).Exit(); err == nil {
					out, err = next(msg)
				}
				return err
			})
			err = r.db().Redact.Error(err)
			duplicate := queue.From(ctx).IsDuplicate()
			r.tracing.EndAttempt(span, duplicate, err)

			switch {
			case queue.From(ctx).Skipped(): // an operator has cancelled it
				return out, err
			case err != nil && queue.From(ctx).Dropped(): // an earlier message of its key has failed
				return out, err
			case err != nil:
				counts.Errors.Inc()
			case duplicate:
				counts.Duplicates.Inc()
				return out, nil
			default:
				counts.Consumed.Inc()
			}
			counts.Time.Observe(time.Since(began).Seconds())
			// An attempt that an outage cut short will be made again. A delayed or prepared message was meant to wait.
			kind := fault.Of(err)
			if kind != fault.Outage && kind != fault.Blip && middleware.Attempt(ctx) == 1 && msg.Metadata[envelope.Unordered] == "" {
				if at := envelope.Published(msg); !at.IsZero() {
					counts.Lag.Observe(max(0, began.Sub(at).Seconds()))
				}
			}
			return out, err
		}
	}
}

// observing returns the middlewares that the handler chooses from c, with each attempt observed.
// A chain that has no Retry is observed around Dedup, and one that has neither from its inner end.
func (r *Router) observing(h *handler, c Chain, choose func(Chain) []message.HandlerMiddleware) []message.HandlerMiddleware {
	observe, retry, dedup := r.observe(h), c.Retry, c.Dedup
	// Only once the chain is built is it known what is in it.
	var hasRetry, hasDedup bool
	observeUnless := func(next message.HandlerFunc, covered func() bool) message.HandlerFunc {
		observed := observe(next)
		return func(msg *message.Message) ([]*message.Message, error) {
			if covered() {
				return next(msg)
			}
			return observed(msg)
		}
	}
	c.Retry = func(next message.HandlerFunc) message.HandlerFunc {
		hasRetry = true
		return retry(observe(next))
	}
	c.Dedup = func(next message.HandlerFunc) message.HandlerFunc {
		hasDedup = true
		return observeUnless(dedup(next), func() bool { return hasRetry })
	}
	return append(slices.Clip(choose(c)), func(next message.HandlerFunc) message.HandlerFunc {
		return observeUnless(skipCancelled(next, &hasDedup), func() bool { return hasRetry || hasDedup })
	})
}
