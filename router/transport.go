package router

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

// busConnections is few, because every instance of every service connects to the bus, and only for short transactions.
const busConnections = 10

func (r *Router) openTransport(ctx context.Context) (err error) {
	if r.transport = tables.TransportCustom; r.backend == nil {
		r.transport = r.cfg.Transport.stored()
		r.backend, err = r.newBackend(ctx, r.cfg)
	}
	return err
}

// stored returns the kind as subscriptions record it.
func (t TransportConfig) stored() string {
	if _, shared := t.Bus(); shared {
		return tables.TransportBus
	}
	return t.Kind
}

func (r *Router) newBackend(ctx context.Context, cfg Config) (backends.Backend, error) {
	t, st := cfg.Transport, r.store
	switch shared, isShared := t.Bus(); {
	case t.Kind != kindSQL:
		tlsConfig, err := t.TLS.load()
		if err != nil {
			return nil, err
		}
		return cfg.newBroker(r.linked, tlsConfig, brokerMemory{r.db().DB, cfg.Service}, r.log)
	case isShared:
		bus, err := shared.Open()
		if err != nil {
			return nil, err
		}
		bus.SetMaxOpenConns(busConnections)
		r.closers = append(r.closers, bus.Close)
		if st, err = store.New(ctx, bus, store.Config{Driver: t.Driver, Schema: t.Schema, SkipMigrations: cfg.Database.SkipMigrations, Logger: r.log}); err != nil {
			return nil, err
		}
	}
	return sqlbackend.New(ctx, st, sqlbackend.Config{Lease: cfg.Lease, MaxPayload: int(cfg.Limits.Payload)})
}

func (r *Router) subscription(h *handler) backends.Subscription {
	sub := backends.Subscription{Service: r.cfg.Service, Handler: h.name, Topic: h.topic, Ordered: h.ordered, Prefetch: h.cfg.Prefetch, PrefetchBytes: int(h.cfg.PrefetchBytes)}
	if h.ordered { // its messages only pass through, in batches
		sub.Prefetch = max(sub.Prefetch, 128)
	}
	return sub
}

// source is how a handler reads the transport.
func (r *Router) source(h *handler) func(context.Context) (<-chan *message.Message, error) {
	if r.transport == tables.TransportLocal {
		return nil
	}
	return func(ctx context.Context) (<-chan *message.Message, error) {
		messages, err := r.backend.Consume(ctx, r.subscription(h))
		if err != nil {
			return nil, err
		}
		return r.withoutStrays(ctx, h, messages), nil
	}
}

// subscribe makes every handler's subscription durable, before anything is forwarded.
func (r *Router) subscribe(ctx context.Context) error {
	subs, err := r.subscriptions(ctx)
	if err != nil {
		return err
	}
	if err := r.refuseRenames(ctx, subs); err != nil {
		return err
	}
	if err := r.switchTransport(ctx, subs); err != nil {
		return err
	}
	errs := make([]error, len(r.handlers))
	for i, h := range r.handlers {
		was, err := queue.Subscribe(ctx, r.db(), tables.Subscription{
			Queue: tables.HandlerQueue(r.cfg.Service, h.name), Service: r.cfg.Service, Handler: h.name, Topic: h.topic,
			Ordered: h.ordered, Recorded: h.deduper == nil && h.replace == nil && h.preferID == nil, Compensates: h.compensations != nil,
			Tags: h.tags, Transport: r.transport, Renamed: h.renamed,
		}, h.cfg.Backfill)
		if err == nil {
			err = tables.Inbox.Register(ctx, r.db().DB, tables.InboxKey{Service: r.cfg.Service, Handler: h.name, Topic: h.topic})
		}
		if err == nil {
			err = r.findBackfill(ctx, h)
		}
		if err == nil {
			err = r.checkBinding(h, was)
		}
		if err == nil {
			err = r.db().Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
				return tables.Gates.Describe(ctx, s, was.Queue, h.gateSettings())
			})
		}
		if err == nil && !was.NoIDAt.IsZero() && (h.deriveID != nil || h.preferID != nil) {
			err = r.db().Write(ctx, r.setNoID(h, false))
		}
		errs[i] = err
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := r.startHealing(ctx); err != nil || r.transport == tables.TransportLocal {
		return err
	}

	var declaring sync.WaitGroup // together, because each waits a while for a broker that is down
	for i, h := range r.handlers {
		declaring.Go(func() {
			switch err := r.backend.Declare(ctx, r.subscription(h)); {
			case errors.Is(err, backends.ErrRefused):
				errs[i] = fmt.Errorf("handler %q: %w", h.name, err)
				return // nothing was bound, so the config can still be corrected
			case errors.Is(err, backends.ErrDenied):
				r.log.Warn("the transport denies this user; subscribing when it allows", "handler", h.name, "error", err)
			case err != nil:
				r.log.Warn("the transport is away; subscribing when it returns", "handler", h.name, "error", err)
			}
			errs[i] = r.recordBinding(ctx, h)
		})
	}
	declaring.Wait()
	return errors.Join(errs...)
}
