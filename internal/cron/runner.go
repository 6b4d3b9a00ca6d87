package cron

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// recheck is the wait after a database error, and between looks at a schedule that peers define differently.
const recheck = 2 * time.Second

// Config describes a [Runner].
type Config struct {
	Service, Name string
	tables.Definition
	// Message is user code. It runs outside any transaction.
	Message func(id string, tick time.Time) (*message.Message, error)
	// Publish writes the message to the outbox.
	Publish func(context.Context, *sqldb.Tx, *message.Message) error
}

// Runner publishes the ticks of one schedule. Any number of instances may run one.
type Runner struct {
	Config
	db         *instance.Instance
	expression Expression
	log        *slog.Logger

	failureLog, differenceLog rate.Sometimes
}

// NewRunner checks the name and the expression.
func NewRunner(db *instance.Instance, cfg Config) (*Runner, error) {
	expression, err := Parse(cfg.Expression)
	return &Runner{
		Config: cfg, db: db, expression: expression, log: db.Log().With("schedule", cfg.Name),
		failureLog: rate.Sometimes{Interval: time.Minute}, differenceLog: rate.Sometimes{Interval: 10 * time.Minute},
	}, errors.Join(envelope.CheckName("schedule", cfg.Name), err)
}

// Role is what the instance's heartbeat must name while the runner runs.
func (r *Runner) Role() string { return tables.ScheduleRole(r.Service, r.Name, r.Definition) }

// Define stores the definition, and reports whether it is in force. A different one stays in force while a running
// instance has it. So during a deploy or a rollback the definition changes once, whatever the order of the restarts.
func (r *Runner) Define(ctx context.Context) (inForce bool, err error) {
	err = r.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		now, err := tx.Now(ctx)
		if err != nil {
			return err
		}
		row, found, err := tables.Schedules.Get(ctx, tx.Querier, r.Service, r.Name)
		if inForce = !found || row.Definition == r.Definition; err != nil || found && inForce {
			return err
		}
		if !found {
			return tables.Schedules.Insert(ctx, tx, tables.Schedule{Service: r.Service, Name: r.Name, Definition: r.Definition, Next: r.expression.Next(now)})
		}
		peers, err := r.db.Instances(ctx, tx.Querier, r.Service)
		if err != nil {
			return err
		}
		if role := tables.ScheduleRole(r.Service, r.Name, row.Definition); slices.ContainsFunc(peers, func(p tables.Instance) bool { return p.Runs(role) }) {
			r.differenceLog.Do(func() {
				r.log.Info("the schedule changes when the instances with its earlier definition have stopped", "in_force", row.Expression, "here", r.Expression)
			})
			return nil
		}
		inForce, err = tables.Schedules.Replace(ctx, tx, row, r.redefined(row, now))
		return err
	})
	return inForce, err
}

// redefined starts the expression from now, or from the first missed tick so that a tick which both expressions have is not lost.
func (r *Runner) redefined(row tables.Schedule, now time.Time) tables.Schedule {
	from := slices.MinFunc([]time.Time{now, row.Next.Add(-1)}, time.Time.Compare)
	if from.Before(row.Last) { // the database's clock has gone back
		from = row.Last
	}
	row.Definition, row.Next, row.RetryAt, row.Error = r.Definition, r.expression.Next(from), time.Time{}, ""
	return row
}

// Run publishes until ctx ends. While nothing is due, it only adds a question to the poller's query.
func (r *Runner) Run(ctx context.Context) {
	wake := timing.NewSignal()
	defer r.db.Watch(&instance.Watch{
		Name: tables.ScheduleName(r.Service, r.Name), Wake: wake.Raise, Eager: func() bool { return false },
		Ask: instance.Always(tables.Schedules.WorkExpression(r.Service, r.Name, r.Definition), func(work int64) {
			if work != 0 {
				wake.Raise()
			}
		}),
	})()
	for wake.Wait(ctx) == nil {
		switch more, err := r.step(ctx); {
		case err != nil:
			if ctx.Err() == nil && !errors.Is(err, errNotInForce) {
				r.db.Trouble("run schedule "+r.Name, err)
			}
			_ = timing.Sleep(ctx, recheck)
		case more:
			wake.Raise()
		}
	}
}

var errNotInForce = errors.New("another definition is in force")

// step does one piece of work, and reports whether there may be more.
func (r *Runner) step(ctx context.Context) (more bool, err error) {
	var row tables.Schedule
	var now time.Time
	err = r.db.Read(ctx, func(ctx context.Context, q sqldb.Querier) (err error) {
		if row, _, err = tables.Schedules.Get(ctx, q, r.Service, r.Name); err == nil {
			now, err = q.Now(ctx)
		}
		return err
	})
	switch {
	case err != nil:
		return false, err
	case row.Definition != r.Definition:
		if more, err = r.Define(ctx); err == nil && !more {
			err = errNotInForce
		}
		return more, err
	case !row.Fire.IsZero():
		return r.fire(ctx, row)
	case row.PausedAt.IsZero() && !row.DueAt().After(now):
		return r.advance(ctx, row, now)
	}
	return false, nil
}

// fire publishes the tick that an operator asked for. It is tried once, so that it cannot hold up the regular ticks.
func (r *Runner) fire(ctx context.Context, row tables.Schedule) (bool, error) {
	done := row
	done.Fire = time.Time{}
	failed := done
	if done.LastFired = row.Fire; row.RetryAt.IsZero() { // otherwise the error is that of a regular tick
		done.Error = ""
	}
	return r.publish(ctx, row.Fire, row, done, failed)
}

// advance publishes the next tick that the rule for catching up keeps, and drops those before it.
func (r *Runner) advance(ctx context.Context, row tables.Schedule, now time.Time) (moved bool, err error) {
	tick := r.expression.firstKept(row, now)
	done := row
	done.Next, done.RetryAt = tick, time.Time{}
	if tick.After(now) { // an error stays in view until a tick succeeds
		moved, err = r.replace(ctx, row, done, nil)
	} else {
		failed := done
		failed.Next, failed.RetryAt = row.Next, now.Add(min(max(now.Sub(row.Next)/2, time.Second), time.Minute))
		if done.Last, done.Next, done.Error = tick, r.expression.Next(tick), ""; !r.CatchUpAll && done.Next.Before(failed.RetryAt) {
			failed.RetryAt = done.Next
		}
		moved, err = r.publish(ctx, tick, row, done, failed)
	}
	if moved && tick.After(row.Next) {
		r.log.Warn("missed ticks are not published", "from", row.Next.In(r.expression.zone), "before", tick.In(r.expression.zone))
	}
	return moved, err
}

// publish changes the row to done, together with the tick's message. If there can be no message, it changes the row to failed.
func (r *Runner) publish(ctx context.Context, tick time.Time, row, done, failed tables.Schedule) (published bool, err error) {
	tick = tick.In(r.expression.zone)
	msg, cause := r.message(ctx, tick)
	if cause == nil {
		if published, cause = r.replace(ctx, row, done, msg); !errors.Is(cause, envelope.ErrInvalid) {
			return published, cause
		}
	}
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	r.failureLog.Do(func() {
		r.log.Error("cannot publish a tick", "tick", tick, "error", cause, "stack", fault.Stack(cause))
	})
	failed.Error = envelope.Text("tick "+tick.Format(time.RFC3339)+": "+r.db.Redact.Text(cause.Error()), 2000)
	_, err = r.replace(ctx, row, failed, nil)
	return false, err
}

// message stops waiting when ctx ends, so that user code which hangs does not hold up a stop.
func (r *Runner) message(ctx context.Context, tick time.Time) (*message.Message, error) {
	var msg *message.Message
	made := make(chan error, 1)
	go func() {
		made <- fault.Isolate(func() (err error) {
			msg, err = r.Message(MessageID(r.Service, r.Name, tick), tick)
			return err
		})
	}()
	select {
	case err := <-made:
		return msg, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// replace changes the row and publishes msg, if that is not nil. It does neither if a peer or an operator came first.
func (r *Runner) replace(ctx context.Context, from, to tables.Schedule, msg *message.Message) (replaced bool, err error) {
	err = r.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if replaced, err = tables.Schedules.Replace(ctx, tx, from, to); !replaced || msg == nil {
			return err
		}
		return r.Publish(ctx, tx, msg)
	})
	return replaced && err == nil, err
}

// MessageID returns the id of a tick's message. It is a stored format: the inbox recognises a tick by it.
func MessageID(service, name string, tick time.Time) string {
	return service + "/" + name + "@" + tick.UTC().Format(time.RFC3339Nano)
}
