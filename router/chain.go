package router

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/intake"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/middleware/redisdedup"
	"github.com/millrace-go/millrace/poison"
)

// Chain holds one handler's middlewares as configured, outermost first, for [ReplaceChain].
// Those added with [Use] and [Router.Use] follow them.
type Chain struct {
	Poison, Retry, Dedup, Timeout, Confirm, Recover message.HandlerMiddleware
}

// All returns the usual chain.
func (c Chain) All() []message.HandlerMiddleware {
	return []message.HandlerMiddleware{c.Poison, c.Retry, c.Dedup, c.Timeout, c.Confirm, c.Recover}
}

// Use adds middlewares inside every handler's chain, around the handler's own.
func (r *Router) Use(middlewares ...message.HandlerMiddleware) {
	r.register("a middleware", func() error {
		r.middlewares = append(r.middlewares, middlewares...)
		return nil
	})
}

// chain gives the handler its intake, and returns its middlewares.
func (r *Router) chain(h *handler) ([]message.HandlerMiddleware, error) {
	running := h.cfg.Concurrency * max(1, h.groupCommit)
	if h.cfg.Prefetch == 0 {
		h.cfg.Prefetch = min(max(4*h.cfg.Concurrency, 2*running), maxHeld)
	}
	h.intake = intake.New(r.db(), intake.Config{
		Service: r.cfg.Service, Handler: h.name, Topic: h.topic, Ordered: h.ordered,
		Concurrency: running, Prefetch: h.cfg.Prefetch, PrefetchBytes: int(h.cfg.PrefetchBytes),
		Lease: r.cfg.Lease, MaxPayload: int(r.cfg.Limits.Payload), Source: r.source(h), Reject: r.bury,
	})

	deduper, err := r.deduper(h)
	if err != nil {
		return nil, err
	}
	var errs [4]error
	c := Chain{Timeout: middleware.Timeout(h.cfg.Timeout), Recover: middleware.Recover}
	c.Poison, errs[0] = middleware.Poison(middleware.PoisonConfig{Sink: handlerSink{r, h}, Handler: h.name, Topic: h.topic, Logger: r.log})
	c.Retry, errs[1] = middleware.Retry(r.retryConfig(h))
	c.Dedup, errs[2] = middleware.Dedup(middleware.DedupConfig{Deduper: deduper, Service: r.cfg.Service, Handler: h.name, Topic: h.topic, DeriveID: h.deriveID, OnDuplicate: noteDuplicate})
	c.Confirm, errs[3] = middleware.Confirm(middleware.ConfirmConfig{Outbox: r.outbox, Topic: h.publishTo})
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	choose := h.replace
	if choose == nil {
		choose = Chain.All
	}
	return slices.Concat([]message.HandlerMiddleware{h.admit}, r.observing(h, c, choose), r.middlewares, h.middlewares), nil
}

// admit passes over the tags that the handler does not take, and makes the message known to [Message].
func (h *handler) admit(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if len(h.tags) > 0 && !slices.Contains(h.tags, msg.Metadata[envelope.Tag]) {
			return nil, nil
		}
		msg.SetContext(envelope.WithCurrent(msg.Context(), msg))
		return next(msg)
	}
}

func (r *Router) retryConfig(h *handler) middleware.RetryConfig {
	c, retries := h.cfg.Retry, r.metrics.handler(h).retries
	return middleware.RetryConfig{
		Attempts: c.Attempts, Initial: c.Initial, Factor: c.Factor, Max: c.Max, Later: c.Later,
		Deferrer: h.intake, Classify: h.classify, Logger: r.log.With("handler", h.name),
		OnRetry: func(msg *message.Message, failed poison.Attempt, pause time.Duration) {
			retries.Inc()
			r.log.Info("attempt failed; retrying", "handler", h.name, "id", msg.UUID, "attempt", failed.Number, "pause", pause, "error", failed.Error)
		},
	}
}

func (r *Router) deduper(h *handler) (middleware.Deduper, error) {
	if h.deduper != nil {
		return h.deduper, nil
	}
	inbox, err := middleware.NewInbox(r.store, middleware.InboxConfig{
		External: h.external, Isolation: h.isolation, GroupCommit: h.groupCommit, Concurrency: h.cfg.Concurrency,
	})
	if err != nil || r.redis == nil {
		return inbox, err
	}
	return redisdedup.Cache(r.redis, inbox, redisdedup.Config{TTL: r.cfg.Redis.TTL, Logger: r.log})
}

// handlerSink takes the messages that a handler has failed on.
type handlerSink struct {
	*Router
	h *handler
}

func (s handlerSink) Add(ctx context.Context, f poison.Failure) error {
	if s.h.sink == nil {
		return s.bury(ctx, f)
	}
	return s.buryIn(ctx, s.h.sink, f)
}

// bury puts a message in the poison store, as its handler's options say.
func (r *Router) bury(ctx context.Context, f poison.Failure) error {
	if h := r.handlerNamed(f.Handler); h != nil {
		f.SkipPoison, f.Compensate = h.skipPoison, h.compensate != nil
	}
	return r.buryIn(ctx, r.poison, f)
}

func (r *Router) buryIn(ctx context.Context, sink middleware.PoisonSink, f poison.Failure) error {
	if err := sink.Add(ctx, f); err != nil {
		return err
	}
	if h := r.handlerNamed(f.Handler); h != nil {
		r.metrics.handler(h).poisoned.Inc()
	}
	r.log.Error("message is poison", "handler", f.Handler, "id", envelope.Clip(f.Message.UUID, envelope.MaxID), "reason", f.Reason, "error", envelope.Text(f.Error, 500))
	return nil
}
