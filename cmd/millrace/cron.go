package main

import (
	"context"
	"fmt"
	"time"
	_ "time/tzdata" // `cron skip` reads an expression's zone, and the operator's machine may have no zone files

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

func (c *cli) cronCommand() *cobra.Command {
	show := c.command("list", "List the schedules, with their next and last ticks", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		schedules, err := a.CronSchedules(ctx)
		return reportOf(schedules, (*page).schedules), err
	})
	skip := c.command("skip SCHEDULE", "Drop the ticks that are due and not published", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		if err := c.confirm(ctx, "Drop the ticks of %s that are due?", args[0]); err != nil {
			return report{}, err
		}
		next, err := a.SkipCron(ctx, args[0])
		return done("Dropped the due ticks of %s. The next is at %s.", args[0], cell(next)), err
	})
	resume := c.command("resume SCHEDULE", "Undo a pause; `cron list` says which ticks that publishes and drops", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		schedules, err := a.CronSchedules(ctx)
		if err != nil {
			return report{}, err
		}
		text := "Schedule " + args[0] + " is resumed."
		for _, s := range schedules {
			if s.Name == args[0] && s.OnResume != "" {
				text += " It " + s.OnResume + "."
			}
		}
		return change(a, text, func(a *admin.Admin) error { return a.ResumeCron(ctx, args[0]) })
	})
	changes := []*cobra.Command{
		c.cronChange("pause", "Stop a schedule in every instance", "is paused", (*admin.Admin).PauseCron),
		c.cronChange("remove", "Forget a schedule that no instance runs", "is removed", (*admin.Admin).RemoveCron),
		resume, c.fireCommand(), c.confirming(skip),
	}
	for _, cmd := range changes {
		cmd.ValidArgsFunction = c.completeNames("schedule")
	}
	return group("cron", "List, pause and fire schedules, which publish on a cron expression", append(changes, show)...)
}

func (c *cli) cronChange(verb, short, outcome string, do func(*admin.Admin, context.Context, string) error) *cobra.Command {
	return c.command(verb+" SCHEDULE", short, cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		return change(a, "Schedule "+args[0]+" "+outcome+".", func(a *admin.Admin) error { return do(a, ctx, args[0]) })
	})
}

func (c *cli) fireCommand() *cobra.Command {
	var tick time.Time
	cmd := c.command("fire SCHEDULE", "Publish a tick for now, or an earlier tick", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		if err := c.confirm(ctx, "Publish a message of schedule %s?", args[0]); err != nil {
			return report{}, err
		}
		var id string
		changed, err := a.Changed(func(a *admin.Admin) (err error) { id, err = a.FireCron(ctx, args[0], tick); return err })
		text := fmt.Sprintf("Asked an instance to publish message %s. Follow it with `millrace trace`.", id)
		if !changed {
			text = fmt.Sprintf("Already done: that tick was fired, as message %s.", id)
		}
		return report{value: map[string]string{"result": text, "id": id}, write: done("%s", text).write}, err
	})
	cmd.Flags().TimeVar(&tick, "tick", time.Time{}, []string{time.RFC3339, "2006-01-02 15:04:05Z07:00"}, "an earlier tick's `time`, such as 2026-03-01T02:00:00+08:00 (default now)")
	return c.confirming(cmd)
}

func (p *page) schedules(schedules []admin.CronSchedule) {
	if len(schedules) == 0 {
		p.say("The service has no schedule. For delayed messages, see `millrace scheduled list`.")
		return
	}
	p.table(rows(schedules, "SCHEDULE,TOPIC,EXPRESSION,CATCH-UP,LAST TICK,LAST FIRED,NEXT TICK,NOTES", func(s admin.CronSchedule) []any {
		notes := words(flagged{!s.PausedSince.IsZero(), "PAUSED"}, flagged{s.Overdue, "OVERDUE"}, flagged{s.Error != "", "FAILING"},
			absence(s.Presence), flagged{!s.FiredTick.IsZero(), "fired"}, flagged{s.Changing, "changing"})
		return []any{s.Name, s.Topic, s.Expression, s.CatchUp, s.LastTick, s.LastFired, s.NextTick, notes}
	})...)
	for _, s := range schedules {
		if s.OnResume != "" {
			p.say("A resume of %s %s.", s.Name, s.OnResume)
		}
		if s.Error != "" {
			p.say("Schedule %s failed at %s", s.Name, s.Error)
		}
	}
}
