package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/cron"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
)

// A ScheduleOption adjusts [Topic.Schedule].
type ScheduleOption func(*schedule)

type schedule struct {
	tables.Definition
	name       string // as it is stored
	beside     []string
	latestOnly bool
	message    []outbox.Option
	mistake    error
}

// CatchUpLatest publishes only the latest of the ticks that were missed. Use it for work that covers everything up to its tick.
func CatchUpLatest() ScheduleOption { return func(s *schedule) { s.latestOnly = true } }

// CatchUpAll publishes every tick that was missed, oldest first. That is the default, except with [CatchUpWithin].
func CatchUpAll() ScheduleOption { return func(s *schedule) { s.CatchUpAll = true } }

// CatchUpWithin publishes only the latest missed tick, or with [CatchUpAll] each of them, and drops a tick that is more than d late.
// Use a short time, such as a minute, for no catch-up at all.
func CatchUpWithin(d time.Duration) ScheduleOption {
	return func(s *schedule) {
		if s.CatchUpWithin = d.Truncate(time.Microsecond); d < time.Second {
			s.mistake = fmt.Errorf("CatchUpWithin(%s) would drop ticks that are on time: use at least 1s", d)
		}
	}
}

// FormerSchedule renames a schedule, as [Formerly] does a handler. Its ticks, its key and its row keep the name that is passed here.
func FormerSchedule(name string) ScheduleOption { return func(s *schedule) { s.name = name } }

// BesideSchedule says that a schedule is new, as [Beside] does of a handler.
func BesideSchedule(names ...string) ScheduleOption {
	return func(s *schedule) { s.beside = append(s.beside, names...) }
}

// PublishWith gives each message of the schedule these options, such as a tag or a key. They cannot change its id.
func PublishWith(opts ...outbox.Option) ScheduleOption {
	return func(s *schedule) { s.message = append(s.message, opts...) }
}

// Schedule publishes one message for each tick of a cron expression, over all instances of the service.
// The expression is in UTC unless it begins with a zone, as in "CRON_TZ=Asia/Shanghai 0 2 * * *".
// The name identifies the schedule in the service, and is the key of its messages.
//
// The value function gets the time at which the tick was due, in the expression's zone. It can be called more than once
// for a tick, so leave the work to a handler. After downtime every missed tick is published: see [CatchUpLatest].
// [Router.Run] returns an error for an expression that is invalid or never fires.
//
// A message's id is made of the service, the name and the tick, such as shop/nightly@2027-03-01T18:00:00Z.
// If daylight saving skips an hour that the expression names, its ticks become one at the moment of the change.
// A repeated hour ticks only in its first pass. An expression that matches every hour follows the time that passes instead.
func (t Topic[T]) Schedule(r *Router, name, expression string, value func(tick time.Time) T, opts ...ScheduleOption) {
	r.Declare(fmt.Sprintf("schedule %.120q", name), func() error {
		s := schedule{Definition: tables.Definition{Topic: t.name, Expression: expression}, name: name}
		for _, opt := range opts {
			opt(&s)
		}
		name, r.schedulesBeside[s.name] = s.name, s.beside
		s.message = slices.Insert(s.message, 0, outbox.Key(name))
		switch {
		case s.CatchUpAll && s.latestOnly:
			return errors.New("it has both CatchUpAll and CatchUpLatest: keep one")
		case value == nil:
			return errors.New("its value function is nil")
		case slices.ContainsFunc(r.schedules, func(other *cron.Runner) bool { return other.Name == name }):
			return errors.New("the service has a schedule of that name already")
		}
		s.CatchUpAll = s.CatchUpAll || !s.latestOnly && s.CatchUpWithin == 0
		runner, err := cron.NewRunner(r.db(), cron.Config{
			Service: r.cfg.Service, Name: name, Definition: s.Definition,
			Message: func(id string, tick time.Time) (*message.Message, error) {
				return t.CopiesMayDiffer().Message(value(tick), append(slices.Clip(s.message), outbox.ID(id))...)
			},
			Publish: func(ctx context.Context, tx *sqldb.Tx, msg *message.Message) error {
				tx.Wake(tables.OutboxQueue(r.cfg.Service))
				return r.tracing.Create(ctx, t.name, msg, func(ctx context.Context) error { return r.outbox.Add(ctx, tx.Std, t.name, msg) })
			},
		})
		r.schedules, r.loops = append(r.schedules, runner), append(r.loops, runner.Run)
		return cmp.Or(t.check(), s.mistake, err, r.useTopic(t.name, t.sealed, t.event), t.checkSource(),
			t.listSent(r, outbox.NewMessage(nil, s.message...).Metadata[envelope.Tag]))
	})
}

// defineSchedules waits out an outage, but fails if the database refuses the statements.
func (r *Router) defineSchedules(ctx context.Context) error {
	if err := r.refuseRenamedSchedules(ctx); err != nil {
		return err
	}
	for _, s := range r.schedules {
		var refusal error
		err := timing.Retry(ctx, func() error {
			_, err := s.Define(ctx)
			if sqldb.IsRefusal(err) {
				refusal, err = err, nil
			}
			return err
		}, func(err error) { r.db().Trouble("store a schedule", err) })
		if err = cmp.Or(refusal, err); err != nil {
			return fmt.Errorf("store schedule %s: %w", s.Name, err)
		}
	}
	return nil
}
