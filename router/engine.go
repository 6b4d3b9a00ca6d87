package router

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/yamlconf"
	"github.com/millrace-go/millrace/poison"
)

// newEngine returns what feeds the handler, and fills in its default prefetch.
func (r *Router) newEngine(h *handler) *queue.Handler {
	batching := r.batching(h)
	together := max(h.groupCommit, batching.Size)
	running := h.cfg.Concurrency * max(1, together)
	if h.cfg.Prefetch == 0 {
		h.cfg.Prefetch = min(max(4*h.cfg.Concurrency, 2*running), maxHeld)
		if h.cfg.Rate > 0 { // more than a second's worth would only wait in memory
			h.cfg.Prefetch = min(h.cfg.Prefetch, running+int(h.cfg.Rate)+1)
		}
	}
	hasTx := !h.external && (h.needsTx || h.deduper == nil && h.replace == nil)
	if hasTx {
		r.db().Connections.Expect(tables.HandlerQueue(r.cfg.Service, h.name))
	}
	_, keepsBacklog := r.backend.(backends.Manager)
	h.receiver = r.receiver(h)
	return queue.NewHandler(r.db(), queue.HandlerConfig{
		Service: r.cfg.Service, Name: h.name, Topic: h.topic, Ordered: h.ordered, NeedsKey: h.ordered && !h.allowKeyless, Takes: h.takes,
		// A crash repeats a series. Only the inbox keeps that from running a key's messages again after later ones.
		Series:      h.deduper == nil && h.replace == nil,
		Overlap:     2 * together, // so that the next batch is ready when one commits
		Batching:    batching,
		Concurrency: running, Prefetch: h.cfg.Prefetch, PrefetchBytes: int(h.cfg.PrefetchBytes),
		Lease: r.cfg.Lease, MaxPayload: int(r.cfg.Limits.Payload), Source: r.source(h), IsFirstDelivery: backends.IsFirstDelivery, Receiver: h.receiver,
		Reject: func(ctx context.Context, msg *message.Message, cause error) error {
			f := poison.Failure{Handler: h.name, Topic: h.topic, Message: msg, Reason: poison.Invalid, Error: cause.Error()}
			if errors.Is(cause, envelope.ErrKeyless) {
				f.Reason = poison.Keyless
			}
			return r.addPoison(ctx, f)
		},
		MaxStored: h.cfg.MaxStored, CanLeave: keepsBacklog, AckDelay: backends.TraitsOf(r.backend).AckDelay,
		Limits: queue.Limits{Running: h.cfg.MaxRunning, TenantRunning: h.cfg.PerTenant.MaxRunning, TenantRate: float64(h.cfg.PerTenant.Rate)},
		Rate:   float64(h.cfg.Rate), TakesConnection: hasTx && h.groupCommit <= 1 && !h.batch,
		Breaker: queue.BreakerConfig{Failures: h.cfg.Breaker.Failures, Probe: h.cfg.Breaker.Probe, ProbeLimit: r.txLimit(h) + h.cfg.Breaker.Probe},
	})
}

// takes reports whether the message has one of the handler's tags.
func (h *handler) takes(msg *message.Message) bool {
	return len(h.tags) == 0 || slices.Contains(h.tags, msg.Metadata[envelope.Tag])
}

func (h *handler) gateSettings() tables.GateSettings {
	settings := tables.GateSettings{Failures: h.cfg.Breaker.Failures, MaxRunning: h.cfg.MaxRunning, TenantRunning: h.cfg.PerTenant.MaxRunning}
	if h.cfg.PerTenant.Rate > 0 {
		settings.TenantRate = yamlconf.FormatRate(float64(h.cfg.PerTenant.Rate))
	}
	if h.cfg.Rate > 0 {
		settings.Rate = yamlconf.FormatRate(float64(h.cfg.Rate))
	}
	return settings
}
