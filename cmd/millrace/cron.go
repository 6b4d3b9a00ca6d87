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
	show := c.command("list", "List the schedules, with their next and last ticks", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) error {
		schedules, err := a.CronSchedules(ctx)
		if err != nil {
			return err
		}
		return c.show(schedules, func(p *page) {
			if p.schedules(schedules); len(schedules) == 0 {
				p.say("The service has no schedule. For delayed messages, see `millrace scheduled list`.")
			}
		})
	})
	skip := c.command("skip SCHEDULE", "Drop the ticks that are due and not published", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) error {
		if err := c.confirm(ctx, "Drop the ticks of %s that are due?", args[0]); err != nil {
			return err
		}
		next, err := a.SkipCron(ctx, args[0])
		if err != nil {
			return err
		}
		return c.done("Dropped the due ticks of %s. The next is at %s.", args[0], cell(next))
	})
	changes := []*cobra.Command{
		c.cronChange("pause", "Stop a schedule in every instance", "is paused", (*admin.Admin).PauseCron),
		c.cronChange("resume", "Undo a pause; the schedule catches up as it does after downtime", "is resumed", (*admin.Admin).ResumeCron),
		c.cronChange("remove", "Forget a schedule that no instance runs", "is removed", (*admin.Admin).RemoveCron),
		c.fireCommand(), c.confirming(skip),
	}
	for _, cmd := range changes {
		cmd.ValidArgsFunction = c.scheduleNames
	}
	return group("cron", "List, pause and fire schedules, which publish on a cron expression", append(changes, show)...)
}

func (c *cli) cronChange(verb, short, outcome string, change func(*admin.Admin, context.Context, string) error) *cobra.Command {
	return c.command(verb+" SCHEDULE", short, cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) error {
		return c.change(a, "Schedule "+args[0]+" "+outcome+".", func(a *admin.Admin) error { return change(a, ctx, args[0]) })
	})
}

func (c *cli) fireCommand() *cobra.Command {
	var tick time.Time
	cmd := c.command("fire SCHEDULE", "Publish a tick for now, or an earlier tick", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) error {
		if err := c.confirm(ctx, "Publish a message of schedule %s?", args[0]); err != nil {
			return err
		}
		id, err := a.FireCron(ctx, args[0], tick)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("Asked an instance to publish message %s. Follow it with `millrace trace`.", id)
		return c.show(map[string]string{"result": text, "id": id}, func(p *page) { p.say("%s", text) })
	})
	cmd.Flags().TimeVar(&tick, "tick", time.Time{}, []string{time.RFC3339, "2006-01-02 15:04:05Z07:00"}, "an earlier tick's `time`, such as 2026-03-01T02:00:00+08:00 (default now)")
	return c.confirming(cmd)
}

// scheduleNames completes a schedule's name from the database.
func (c *cli) scheduleNames(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	if a, err := c.admin(ctx); err == nil {
		schedules, _ := a.CronSchedules(ctx)
		for _, s := range schedules {
			names = append(names, s.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (p *page) schedules(schedules []admin.CronSchedule) {
	if len(schedules) == 0 {
		return
	}
	p.table(rows(schedules, "SCHEDULE,TOPIC,EXPRESSION,CATCH-UP,LAST TICK,NEXT TICK,NOTES", func(s admin.CronSchedule) []any {
		notes := words(flagged{!s.PausedSince.IsZero(), "PAUSED"}, flagged{s.Overdue, "OVERDUE"}, flagged{s.Error != "", "FAILING"},
			absence(s.Presence), flagged{!s.FiredTick.IsZero(), "fired"}, flagged{s.Changing, "changing"})
		return []any{s.Name, s.Topic, s.Expression, s.CatchUp, s.LastTick, s.NextTick, notes}
	})...)
	for _, s := range schedules {
		if s.Error != "" {
			p.say("Schedule %s failed at %s", s.Name, s.Error)
		}
	}
}
