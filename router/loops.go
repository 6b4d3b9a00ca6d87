package router

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

const cleanEvery = time.Minute

// keep has Run call a loop beside the handlers, and log its failure.
func (r *Router) keep(doing string, loop func(context.Context) error) {
	r.loops = append(r.loops, func(ctx context.Context) { r.report(ctx, doing, loop(ctx)) })
}

// planLoops chooses the loops that the config asks for. Schedules and compensations add their own.
func (r *Router) planLoops() {
	r.loops = append(r.loops, r.clean, r.collectDeadLetters, r.reportSubscriptions)
	r.keep("forward the outbox", r.forward)
	r.keep("check prepared messages", r.check)
	r.keep("carry on jobs", r.admin.RunJobs)
	if c := r.cfg.Alerts; r.alertHook != nil || c.Webhook != "" {
		r.keep("watch for incidents", func(ctx context.Context) error {
			return r.admin.Watch(ctx, admin.AlertConfig{Hook: r.alertHook, Webhook: c.Webhook, Format: c.Format, Lag: c.Lag, Degraded: r.Degraded})
		})
	}
	if c := r.cfg.Reconcile; c.Every > 0 {
		r.keep("reconcile", func(ctx context.Context) error { return r.admin.KeepReconciled(ctx, admin.ReconcileConfig(c)) })
	}
}

func (r *Router) forward(ctx context.Context) error {
	c := r.cfg.Outbox
	return r.outbox.Forward(ctx, r.observed(), outbox.ForwardConfig{BatchBytes: int(c.BatchBytes), Lease: r.cfg.Lease, UnroutableFor: c.UnroutableFor})
}

func (r *Router) check(ctx context.Context) error {
	c, checkers := r.cfg.Prepared, map[string]outbox.Checker{}
	for topic, ofEvents := range r.checkers {
		checkers[topic] = func(ctx context.Context, p outbox.Prepared, msg *message.Message) (decision outbox.Decision, err error) {
			err = r.db().Supervised(ctx, nil, func(ctx context.Context) (err error) {
				decision, err = ofEvents.check(ctx, p, msg)
				return err
			})
			return decision, err
		}
	}
	return r.outbox.Check(ctx, outbox.CheckConfig{
		Checkers: checkers, Interval: c.Interval, Checks: c.Checks, Concurrency: c.Concurrency, Lease: r.cfg.Lease, OnCheck: r.metrics.Checked,
	})
}

// clean expires old records, in one instance at a time. It starts at once, for services that run only briefly.
func (r *Router) clean(ctx context.Context) {
	once := func() {
		mine, err := tables.Chores.Start(ctx, r.db().DB, "clean/"+r.cfg.Service, cleanEvery/2)
		if mine {
			err = r.store.Clean(ctx, r.cfg.Service, store.Retention(r.cfg.Retention))
		}
		if err != nil && ctx.Err() == nil {
			r.db().Trouble("clean up", err)
		}
	}
	once()
	timing.Every(ctx, cleanEvery, once)
}

// collectDeadLetters puts what the broker gave up on in the poison store.
func (r *Router) collectDeadLetters(ctx context.Context) {
	source, ok := r.backend.(backends.DeadLetterSource)
	if !ok || len(r.handlers) == 0 {
		return
	}
	warn := rate.Sometimes{Interval: 30 * time.Second}
	_ = timing.Retry(ctx, func() error {
		letters, err := source.DeadLetters(ctx, r.cfg.Service)
		if err != nil {
			return err
		}
		for letter := range letters {
			f := poison.Failure{
				Handler: nameOrUnknown(letter.Handler), Topic: nameOrUnknown(letter.Topic), Message: letter.Message,
				Reason: poison.Reason(letter.Reason), Error: "the broker dead-lettered the message: " + letter.Reason,
			}
			if r.addDeadLetter(ctx, f) == nil {
				letter.Message.Ack()
			}
		}
		return errors.New("the transport closed the channel")
	}, func(err error) { warn.Do(func() { r.report(ctx, "read dead letters; trying again", err) }) })
}

// addDeadLetter asks the subscription whether to compensate, since the handler may be another process's.
func (r *Router) addDeadLetter(ctx context.Context, f poison.Failure) error {
	label, queue := heal.Peel(f.Message), tables.HandlerQueue(r.cfg.Service, f.Handler)
	err := r.db().Persist(ctx, "read a subscription", func(ctx context.Context, tx *sqldb.Tx) error {
		sub, _, err := tables.Subscriptions.Get(ctx, tx.Querier, queue)
		f.Compensate = sub.Compensates
		return err
	})
	if err != nil {
		return err
	}
	if h := r.handlerNamed(f.Handler); h != nil && h.preferID != nil {
		_ = h.replaceID(f.Message) // the message is poison either way
	}
	if err := r.addPoison(ctx, f); err != nil {
		return err
	}
	return heal.Dropped(ctx, r.db().DB, queue, label)
}

// nameOrUnknown keeps a letter from someone else's queue from being refused by the store.
func nameOrUnknown(name string) string {
	if envelope.CheckName("", name) != nil {
		return "unknown"
	}
	return name
}

func (r *Router) report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		r.log.Error("cannot "+doing, "error", err)
	}
}
