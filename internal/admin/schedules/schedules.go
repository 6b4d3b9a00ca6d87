// Package schedules shows and changes cron schedules.
package schedules

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/cron"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// CronSchedule describes a schedule, which publishes a message for each tick of a cron expression.
// For single messages that are delayed, see [Admin.Waiting].
type CronSchedule struct {
	Name       string `json:"name"`
	Topic      string `json:"topic"`
	Expression string `json:"expression"`
	// CatchUp says which missed ticks are published: "latest" or "all", perhaps with a limit such as " within 1h0m0s".
	CatchUp string `json:"catch_up"`
	// NextTick is the first tick that is not published yet. LastTick is the latest one that is, apart from those that an operator fired.
	NextTick time.Time `json:"next_tick"`
	LastTick time.Time `json:"last_tick,omitzero"`
	// FiredTick is set from [Admin.FireCron] until an instance has published that tick. Then it becomes LastFired.
	LastFired   time.Time `json:"last_fired,omitzero"`
	FiredTick   time.Time `json:"fired_tick,omitzero"`
	PausedSince time.Time `json:"paused_since,omitzero"`
	PausedBy    string    `json:"paused_by,omitempty"`
	// OnResume says which of a paused schedule's due ticks a resume publishes now, and which it drops.
	OnResume string `json:"on_resume,omitempty"`
	// Overdue says that a tick is later than the config's AlertLag, and the schedule is not paused.
	Overdue bool `json:"overdue"`
	// Error says why the last try made no message.
	Error string `json:"error,omitempty"`
	// Presence says who runs the schedule. If it was removed from the program, nobody does.
	Presence base.Presence `json:"presence"`
	// Changing says that a running instance has another definition. That takes effect when no instance has this one any more.
	Changing bool `json:"changing"`
}

// CronSchedules lists the service's schedules by name.
func (a Admin) CronSchedules(ctx context.Context) ([]CronSchedule, error) {
	now, err := a.DB.Now(ctx)
	if err != nil {
		return nil, err
	}
	instances, err := a.DB.Instances(ctx, a.DB.Pool(), a.Config.Service)
	if err != nil {
		return nil, err
	}
	return List(ctx, a.Scope, instances, now)
}

// List describes the schedules, given the service's instances.
func List(ctx context.Context, a *base.Scope, instances []tables.Instance, now time.Time) ([]CronSchedule, error) {
	rows, err := tables.Schedules.All(ctx, a.DB.Pool(), a.Config.Service)
	return base.Convert(rows, func(row tables.Schedule) CronSchedule {
		s := CronSchedule{
			Name: row.Name, Topic: row.Topic, Expression: row.Expression, CatchUp: "latest",
			NextTick: row.Next, LastTick: row.Last, FiredTick: row.Fire, LastFired: row.LastFired, PausedSince: row.PausedAt, PausedBy: row.PausedBy, Error: a.ShowError(row.Error),
			Overdue:  row.PausedAt.IsZero() && now.Sub(row.Next) > a.Config.AlertLag,
			Presence: base.PresenceIn(instances, rolesOf(row)),
		}
		if !row.PausedAt.IsZero() {
			s.OnResume = cron.CatchingUp(row, now)
		}
		if row.CatchUpAll {
			s.CatchUp = "all"
		}
		if row.CatchUpWithin > 0 {
			s.CatchUp += " within " + row.CatchUpWithin.String()
		}
		inForce := base.PresenceIn(instances, base.RoleNamed(tables.ScheduleRole(row.Service, row.Name, row.Definition)))
		s.Changing = s.Presence.Instances > inForce.Instances
		return s
	}), err
}

// rolesOf matches the schedule with any definition.
func rolesOf(row tables.Schedule) func(string) bool {
	return func(role string) bool { return tables.ScheduleOfRole(role) == row.Name }
}

// PauseCron stops a schedule in every instance, and across restarts.
func (a Admin) PauseCron(ctx context.Context, name string) error {
	return a.changeCron(ctx, "pause", name, func(c *cronChange) error {
		if c.PausedAt.IsZero() {
			c.PausedAt, c.PausedBy = c.now, envelope.Text(a.Actor, 200)
		}
		return nil
	})
}

// ResumeCron undoes [Admin.PauseCron]. The schedule then catches up as it does after downtime, unless [Admin.SkipCron] is called first.
func (a Admin) ResumeCron(ctx context.Context, name string) error {
	return a.changeCron(ctx, "resume", name, func(c *cronChange) error {
		c.PausedAt, c.PausedBy = time.Time{}, ""
		return nil
	})
}

// FireCron asks a running instance to publish one tick, even if the schedule is paused, and returns the id that the message will have.
// A tick is a whole second, and the zero time means now. To fire the last fired tick again changes nothing.
// Any other earlier tick has its own id too, so a handler that has had it drops the copy.
func (a Admin) FireCron(ctx context.Context, name string, tick time.Time) (messageID string, err error) {
	err = a.changeCron(ctx, "fire", name, func(c *cronChange) error {
		tick := cmp.Or(tick.UTC(), c.now).Truncate(time.Second)
		switch messageID = cron.MessageID(c.Service, name, tick); {
		case tick.Equal(c.Fire) || tick.Equal(c.LastFired):
			return nil
		case tick.After(c.now):
			return base.Refuse("%s is in the future: only an earlier tick can be fired, or one for now", tick.Format(time.RFC3339))
		case !c.Fire.IsZero():
			return base.Refuse("schedule %s was fired already, and no instance has published that tick yet", name)
		case !c.running:
			return base.Refuse("no instance runs schedule %s, and only an instance can make its message", name)
		}
		c.Fire, c.detail, c.messages = tick, ", tick "+base.Stamp(tick), []base.Touched{{Topic: c.Topic, ID: messageID}}
		return nil
	})
	return messageID, err
}

// SkipCron drops the ticks that are due and not published. It returns the next tick.
func (a Admin) SkipCron(ctx context.Context, name string) (next time.Time, err error) {
	err = a.changeCron(ctx, "skip", name, func(c *cronChange) error {
		if c.Next.After(c.now) {
			return base.Refuse("schedule %s has no tick that is due: the next is at %s", name, c.Next.Format(time.RFC3339))
		}
		expression, err := cron.ParseStored(c.Expression)
		if err != nil {
			return err
		}
		next, c.detail = expression.Next(c.now), ", ticks from "+c.Next.UTC().Format(time.RFC3339)
		c.Next, c.RetryAt, c.Error = next, time.Time{}, ""
		return nil
	})
	return next, err
}

// RemoveCron forgets a schedule that no instance runs. If an instance registers it again, it starts with the next tick after that.
func (a Admin) RemoveCron(ctx context.Context, name string) error {
	return a.changeCron(ctx, "remove", name, func(c *cronChange) error {
		if c.running {
			return base.Refuse("an instance still runs schedule %s: take it out of the program first, or pause it", name)
		}
		c.remove = true
		return nil
	})
}

// cronChange is a locked schedule, and what is to become of it.
type cronChange struct {
	tables.Schedule
	now     time.Time
	running bool

	remove bool
	// These are for the audit log.
	detail   string
	messages []base.Touched
}

// changeCron records the action only if edit changes something.
func (a Admin) changeCron(ctx context.Context, action, name string, edit func(*cronChange) error) error {
	r := base.Record{Action: action}
	return a.Change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		row, found, err := tables.Schedules.Lock(ctx, tx, a.Config.Service, name)
		if !found && err == nil {
			all, err := tables.Schedules.All(ctx, tx.Querier, a.Config.Service)
			return nil, cmp.Or(err, a.NoSuch("schedule", name, base.Convert(all, func(s tables.Schedule) string { return s.Name })))
		}
		if err != nil {
			return nil, err
		}
		instances, err := a.DB.Instances(ctx, tx.Querier, a.Config.Service)
		if err != nil {
			return nil, err
		}
		c := cronChange{Schedule: row, running: base.PresenceIn(instances, rolesOf(row)).State == base.RunRunning}
		if c.now, err = tx.Now(ctx); err != nil {
			return nil, err
		}
		if err := edit(&c); err != nil {
			return nil, err
		}
		r.Target = "schedule " + name + c.detail
		tx.Wake(tables.ScheduleName(row.Service, name))
		switch {
		case c.remove:
			return nil, tables.Schedules.Delete(ctx, tx, row.Service, name)
		case c.Schedule == row:
			return nil, base.ErrAlreadyDone
		}
		return c.messages, tables.Schedules.Update(ctx, tx, c.Schedule)
	})
}
