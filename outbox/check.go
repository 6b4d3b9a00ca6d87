package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

// A Checker finds out whether the work behind a prepared message happened. An error counts as [Unknown].
// It must say [Rollback] only when the work can no longer happen; a [Barrier] does that for SQL.
type Checker func(ctx context.Context, p Prepared, msg *message.Message) (Decision, error)

// CheckConfig tunes [Outbox.Check].
type CheckConfig struct {
	// Checkers holds a checker for each topic that has prepared messages.
	Checkers map[string]Checker
	// Interval is the wait between checks of one message. Default 30s.
	Interval time.Duration
	// Checks is how many are made before the message is poison. Default 15.
	Checks int
	// Concurrency is how many run at once. Default 10.
	Concurrency int
	// Timeout ends the context of one check. Default 30s.
	Timeout time.Duration
	// Lease is how long a silent instance keeps its messages. Default 15s.
	Lease time.Duration
	// OnCheck, if set, is told the result of each check.
	OnCheck func(topic string, decision Decision)
}

var errUndecided = errors.New("the checker did not know")

// Check settles prepared messages that got no answer until ctx ends, and then returns nil.
// Any number of instances may run it.
func (o *Outbox) Check(ctx context.Context, cfg CheckConfig) error {
	if min(cfg.Checks, cfg.Concurrency) < 0 || min(cfg.Interval, cfg.Timeout, cfg.Lease) < 0 {
		return errors.New("no field of CheckConfig may be negative")
	}
	cfg.Interval, cfg.Timeout, cfg.Checks = cmp.Or(cfg.Interval, queue.DefaultCheckInterval), cmp.Or(cfg.Timeout, queue.DefaultTimeout), cmp.Or(cfg.Checks, queue.DefaultChecks)
	consumer := queue.NewConsumer(o.db, queue.Config{Queue: tables.PreparedQueue(o.cfg.Service), Limit: cmp.Or(cfg.Concurrency, queue.DefaultConcurrency), Lease: cfg.Lease})
	defer o.poisonLog.Flush()
	defer consumer.Close()
	work, cancel := timing.Grace(ctx, stopGrace)
	defer cancel()

	consumer.Work(ctx, work, func(ctx context.Context, d *queue.Delivery) error {
		attempts := tables.DecodeAttempts[poison.Attempt](d.Attempts)
		decision, err := o.ask(ctx, cfg, d)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if fault.Of(err) == fault.Outage { // that was no check
			o.db.Trouble("check a prepared message", err)
			return err
		}
		if cfg.OnCheck != nil {
			cfg.OnCheck(d.Topic, decision)
		}
		if decision != Unknown {
			return o.settleChecked(ctx, d, decision)
		}

		this := poison.Attempt{Number: 1, At: d.Now, Error: tables.ErrorText(err.Error()), Stack: tables.StackText(fault.Stack(err))}
		if len(attempts) > 0 {
			this.Number += attempts[len(attempts)-1].Number
		}
		this.Left = max(0, cfg.Checks-this.Number)
		if attempts = append(attempts, this); this.Left == 0 || errors.Is(err, queue.ErrCrashed) {
			o.toPoison(ctx, d, poison.Unresolved, err, attempts)
			return ctx.Err()
		}
		return consumer.Postpone(ctx, tables.Postponement{After: cfg.Interval, Reason: "unknown", Attempts: tables.EncodeAttempts(attempts)}, d)
	})
	return nil
}

// ask returns a decision, or why there is none.
func (o *Outbox) ask(ctx context.Context, cfg CheckConfig, d *queue.Delivery) (decision Decision, err error) {
	checker := cfg.Checkers[d.Topic]
	if checker == nil {
		return Unknown, fmt.Errorf("topic %s has no checker", d.Topic)
	}
	p := Prepared{Service: o.cfg.Service, Topic: d.Topic, ID: d.Message.UUID}
	err = fault.OutlastBlips(ctx, func() error {
		return o.db.Blame(ctx, queue.Run(ctx, func() error {
			return queue.Within(ctx, cfg.Timeout, func(ctx context.Context) error {
				msg, err := o.db.Sealer.Unsealed(ctx, d.Topic, d.Message)
				if err != nil {
					return err
				}
				return fault.Isolate(func() (err error) {
					decision, err = checker(ctx, p, msg)
					return err
				})
			})
		}), false)
	})
	if err != nil || decision != Commit && decision != Rollback {
		return Unknown, cmp.Or(o.db.Redact.Error(err), errUndecided)
	}
	return decision, nil
}

func (o *Outbox) settleChecked(ctx context.Context, d *queue.Delivery, decision Decision) error {
	return timing.Retry(ctx, func() error {
		switch err := o.settle(ctx, d.Topic, d.Message.UUID, decision, tables.ByChecker); {
		case errors.Is(err, ErrConflict):
			o.db.Log().Error("the checker contradicts the decision, which stands", "topic", d.Topic, "id", d.Message.UUID, "checker", decision)
			return nil
		case errors.Is(err, ErrNotPrepared), errors.Is(err, ErrInvalid): // the row is damaged
			o.toPoison(ctx, d, poison.Unresolved, err, nil)
			return ctx.Err()
		default:
			return err
		}
	}, func(err error) { o.db.Trouble("settle a prepared message", err) })
}
