package router

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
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
	r.Declare("a middleware", func() error {
		r.middlewares = append(r.middlewares, middlewares...)
		return nil
	})
}

// chain returns the handler's middlewares.
func (r *Router) chain(h *handler) ([]message.HandlerMiddleware, error) {
	log := r.log.With("handler", h.name)
	h.poisonLog = r.newLine(log, slog.LevelError, poisonText)
	var errs [4]error
	var c Chain
	c.Poison, errs[0] = middleware.Poison(middleware.PoisonConfig{Sink: handlerSink{r, h}, Handler: h.name, Topic: h.topic, Logger: r.log})
	c.Retry, errs[1] = middleware.Retry(r.retryConfig(h, log))
	c.Confirm, errs[2] = middleware.Confirm(middleware.ConfirmConfig{Outbox: r.outbox, Topic: h.publishTo})
	c.Dedup, errs[3] = r.dedup(h)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	// The engine's way to survive runtime.Goexit starts the chain again, which only the usual chain is known to allow.
	if c.Recover = queue.Recover; h.replace != nil || h.deduper != nil {
		c.Recover = middleware.Recover
	}
	c.Timeout = func(next message.HandlerFunc) message.HandlerFunc {
		h.txLimit = r.txLimit(h) // a replaced chain may leave Timeout out, and then the transaction has no limit either
		return middleware.Timeout(h.cfg.Timeout)(next)
	}
	outermost := []message.HandlerMiddleware{h.engine.Report, h.begin}
	if h.preferID != nil {
		outermost, c.Dedup = append(outermost, h.replaceIDEarly), h.requireID(c.Dedup)
	} else if h.deriveID == nil {
		outermost = append(outermost, r.noteMissingIDs(h))
	}
	c.Dedup = r.openBefore(h, c.Dedup)
	choose := h.replace
	if choose == nil {
		choose = Chain.All
	}
	return slices.Concat(outermost, r.observing(h, c, choose), []message.HandlerMiddleware{r.givePlaintext(h)}, r.middlewares, h.middlewares), nil
}

// txLimit leaves a peer time to finish a frozen instance's message within the timeout and two leases.
func (r *Router) txLimit(h *handler) time.Duration {
	return min(h.cfg.Timeout, 365*day) + max(r.cfg.Lease/2, 2*time.Second)
}

// begin makes the message known to [Message], and the limit of its transaction to the inbox.
func (h *handler) begin(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		queue.From(msg.Context()).TxLimit = h.txLimit
		msg.SetContext(envelope.WithCurrent(msg.Context(), msg))
		return next(msg)
	}
}

func (r *Router) retryConfig(h *handler, log *slog.Logger) middleware.RetryConfig {
	c, retries, line := h.cfg.Retry, r.metrics.Handler(h.name, h.topic).Retries, r.newLine(log, slog.LevelInfo, "attempt failed; retrying")
	return middleware.RetryConfig{
		Attempts: c.Attempts, Initial: c.Initial, Factor: c.Factor, Max: c.Max, Later: c.Later,
		Deferrer: (*middleware.Queue)(h.engine.Handle()), Classify: h.classify, Logger: log,
		OnRetry: func(msg *message.Message, failed poison.Attempt, pause time.Duration) {
			retries.Inc()
			line.Write(slog.String("id", msg.UUID), slog.Int("attempt", failed.Number), slog.Duration("pause", pause), slog.String("error", failed.Error))
		},
	}
}

func (r *Router) dedup(h *handler) (message.HandlerMiddleware, error) {
	deduper, err := r.deduper(h)
	if err != nil {
		return nil, err
	}
	return middleware.Dedup(middleware.DedupConfig{Deduper: deduper, Service: r.cfg.Service, Handler: h.name, Topic: h.topic, DeriveID: h.deriveID, CopiesMayDiffer: h.copiesDiffer})
}

func (r *Router) deduper(h *handler) (middleware.Deduper, error) {
	if h.deduper != nil {
		return h.deduper, nil
	}
	inbox, err := middleware.NewInbox(r.store, middleware.InboxConfig{
		External: h.external, Isolation: h.isolation, GroupCommit: h.groupCommit, Concurrency: h.cfg.Concurrency, Lease: r.cfg.Lease,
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
		return s.addPoison(ctx, f)
	}
	return s.addPoisonTo(ctx, s.h.sink, f)
}

// addPoison puts a message in the poison store, as its handler's options say.
func (r *Router) addPoison(ctx context.Context, f poison.Failure) error {
	if h := r.handlerNamed(f.Handler); h != nil {
		f.SkipPoison, f.Compensate = h.skipPoison, h.compensationFor(f.Message) != nil
	}
	return r.addPoisonTo(ctx, r.poison, f)
}

func (r *Router) addPoisonTo(ctx context.Context, sink middleware.PoisonSink, f poison.Failure) error {
	f.Error = r.db().Redact.Text(f.Error)
	if err := sink.Add(ctx, f); err != nil {
		return err
	}
	attrs := []slog.Attr{
		slog.String("id", envelope.Clip(f.Message.UUID, envelope.MaxID)), slog.String("reason", string(f.Reason)), slog.String("error", envelope.Text(f.Error, 500)),
	}
	if h := r.handlerNamed(f.Handler); h != nil {
		r.metrics.Handler(h.name, h.topic).Poisoned.Inc()
		h.poisonLog.Write(attrs...)
	} else {
		r.strayPoisonLog.Write(append(attrs, slog.String("handler", f.Handler))...)
	}
	return nil
}

const poisonText = "message is poison"
