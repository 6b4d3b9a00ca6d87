package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/middleware"
)

// observedBackend counts and traces every send, the forwarder's and the direct ones.
type observedBackend struct {
	backends.Backend
	r *Router
}

func (r *Router) observed() backends.Backend { return observedBackend{r.backend, r} }

func (b observedBackend) Send(ctx context.Context, batch []backends.Outgoing) []error {
	spans, began := b.r.tracing.send(ctx, batch), time.Now()
	answers := b.Backend.Send(ctx, batch)
	b.r.metrics.sendTime.Observe(time.Since(began).Seconds())

	var counts *topicMetrics
	for i, out := range batch {
		if i == 0 || out.Topic != batch[i-1].Topic {
			counts = b.r.metrics.topic(out.Topic)
		}
		err := answers[i]
		cause := sendFailure(err)
		if err == nil || cause == unroutable && out.Message.Metadata[envelope.Optional] != "" {
			err = nil
			counts.sent.Inc()
		} else {
			counts.errors[cause].Inc()
		}
		if spans != nil && spans[i] != nil {
			end(spans[i], cause, err)
		}
	}
	return answers
}

// Why a send failed.
const (
	unavailable = "unavailable"
	unroutable  = "unroutable"
	refused     = "refused"
	full        = "full"
)

func sendFailure(err error) string {
	switch {
	case errors.Is(err, backends.ErrUnroutable):
		return unroutable
	case errors.Is(err, backends.ErrRefused):
		return refused
	case errors.Is(err, backends.ErrFull):
		return full
	}
	return unavailable
}

// watched is an attempt under way. Its context carries it to Dedup's callback.
type (
	watched    struct{ duplicate bool }
	watchedKey struct{}
)

func noteDuplicate(msg *message.Message) {
	if w, ok := msg.Context().Value(watchedKey{}).(*watched); ok {
		w.duplicate = true
	}
}

// observe counts and traces each attempt. It belongs just inside Retry, where an attempt includes its commit.
func (r *Router) observe(h *handler) message.HandlerMiddleware {
	counts := r.metrics.handler(h)
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			defer msg.SetContext(msg.Context())
			w, began := &watched{}, time.Now()
			ctx, span := r.tracing.process(msg.Context(), h, msg)
			msg.SetContext(context.WithValue(ctx, watchedKey{}, w))
			var out []*message.Message
			err := fault.Recover(func() (err error) {
				out, err = next(msg)
				return err
			})
			if span != nil {
				endProcess(span, w.duplicate, err)
			}

			switch {
			case err != nil:
				counts.errors.Inc()
			case w.duplicate:
				counts.duplicates.Inc()
				return out, nil
			default:
				counts.consumed.Inc()
			}
			counts.time.Observe(time.Since(began).Seconds())
			// An attempt that an outage cut short will be made again. A delayed or prepared message was meant to wait.
			kind := fault.Of(err)
			if kind != fault.Outage && kind != fault.Blip && middleware.Attempt(ctx) == 1 && msg.Metadata[envelope.Unordered] == "" {
				if at := envelope.Published(msg); !at.IsZero() {
					counts.lag.Observe(max(0, began.Sub(at).Seconds()))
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
		return observeUnless(next, func() bool { return hasRetry || hasDedup })
	})
}
