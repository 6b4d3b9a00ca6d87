package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

func (c *cli) sagaCommand() *cobra.Command {
	show := c.command("show SAGA ID", "Show an instance's state, steps, timers and messages", cobra.ExactArgs(2), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		d, err := a.Saga(ctx, args[0], args[1])
		return reportOf(d, (*page).saga), err
	})
	return group("saga", "List and show the instances of sagas, and move them on", c.sagaListCommand(), show,
		c.sagaRequestCommand("give-up SAGA [ID [STEP]]", "Undo the steps of a running instance, and end it", admin.SagaGiveUp),
		c.sagaRequestCommand("fire-timer SAGA [ID TIMER]", "Make a timer, or the deadline of a step, due now", admin.SagaFireTimer),
		c.sagaRequestCommand("retry-undo SAGA [ID [STEP]]", "Send the undo of a stuck step again", admin.SagaRetryUndo),
		c.sagaRequestCommand("mark-undone SAGA [ID [STEP]]", "Say that a stuck step was undone by hand, so that the instance goes on", admin.SagaMarkUndone))
}

// idleFor is the flag --idle.
type idleFor struct{ *time.Duration }

func (idleFor) Type() string   { return "duration" }
func (idleFor) String() string { return "" }

func (f idleFor) Set(text string) (err error) {
	if *f.Duration, err = yamlconf.ParseDuration(text); err != nil || *f.Duration <= 0 {
		return errors.New("write a time above 0, such as 90m or 2d")
	}
	return nil
}

func filteringSagas(cmd *cobra.Command, f *admin.SagaFilter) {
	cmd.Flags().Var(filled[admin.SagaStatus]{&f.Status}, "status", "only running, undoing, stuck, completed or undone")
	cmd.Flags().Var(idleFor{&f.Idle}, "idle", "only those that have not ended, and have not changed for this long: 90m, 2d")
}

// sagaRequestCommand asks one instance, or with --all starts a job for many.
func (c *cli) sagaRequestCommand(use, short string, action admin.SagaAction) *cobra.Command {
	var f admin.SagaFilter
	var b admin.Bulk
	var all bool
	r := admin.SagaRequest{Action: action}
	oneOrAll := cobra.MatchAll(cobra.RangeArgs(1, 3), func(_ *cobra.Command, args []string) error {
		if all == (len(args) > 1) || !all && (f != admin.SagaFilter{} || b.Rate != 0 || b.Detach) {
			return errors.New("name one instance, or pass --all for every instance that matches the other flags")
		}
		return nil
	})
	cmd := c.command(use, short, oneOrAll, func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		if f.Saga = args[0]; len(args) > 2 {
			r.Name = args[2]
		}
		if all {
			return c.askSagas(ctx, a, f, r, b)
		}
		seen, err := a.Saga(ctx, args[0], args[1])
		if r.Seen, f.ID = seen.UpdatedAt, args[1]; err != nil {
			return report{}, err
		} else if b.DryRun {
			return c.askSagas(ctx, a, f, r, b)
		}
		if action != admin.SagaRetryUndo { // an undo takes effect once, however often it is sent
			if err := c.confirm(ctx, "Instance %s is %s. Ask it to %s?", seen.ID, seen.Status, r); err != nil {
				return report{}, err
			}
		}
		return change(a, fmt.Sprintf("Instance %s of saga %s is asked to %s.", seen.ID, seen.Saga, r), func(a *admin.Admin) error { return a.AskSaga(ctx, seen.Saga, seen.ID, r) })
	})
	filteringSagas(cmd, &f)
	cmd.Flags().BoolVar(&all, "all", false, "start a job for every instance that matches, and that the request fits")
	cmd.Flags().Var(filled[string]{&r.Name}, "name", "the timer to fire, or the step at which an instance must be")
	cmd.Flags().BoolVar(&b.Detach, "detach", false, "only start the job, and leave the work to a running instance or console")
	c.bulkFlags(cmd, &b).Flags().Lookup("rate").Usage = "at most this many instances a second (default no bound)"
	return cmd
}

// askSagas reaches no instance that changes after the question.
func (c *cli) askSagas(ctx context.Context, a *admin.Admin, f admin.SagaFilter, r admin.SagaRequest, b admin.Bulk) (report, error) {
	dry, err := a.AskSagas(ctx, f, r, admin.Bulk{DryRun: true, Rate: b.Rate})
	what := fmt.Sprintf("%s of %s to %s (%s)", several(dry.Matched, "instance"), f.Saga, r, dry.Note)
	if err != nil || b.DryRun {
		return report{value: dry, write: done("Dry run: would ask %s.", what).write}, err
	}
	if err := c.confirm(ctx, "Ask %s?", what); err != nil {
		return report{}, err
	}
	var job int64
	r.Seen, b.Started = time.UnixMicro(dry.Through), func(id int64) { job = id; c.tell("This is job %d. See `millrace jobs show %[1]d --wait`.", id) }
	if _, err := a.AskSagas(ctx, f, r, b); err != nil {
		return report{}, err
	}
	return c.showJob(ctx, a, job, false)
}

func (c *cli) sagaListCommand() *cobra.Command {
	var f admin.SagaFilter
	cmd := c.command("list", "List instances, last changed first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		found, err := a.Sagas(ctx, f)
		r := list(found.Items, emptyOr("None.", f != admin.SagaFilter{Limit: f.Limit}), "SAGA,ID,STATUS,STEP,CHANGED,NOTE", func(s admin.SagaInstance) []any {
			return []any{s.Saga, s.ID, s.Status, s.Step, s.UpdatedAt, brief(cmp.Or(s.Request, s.Error, s.Reason))}
		})
		r.value = found
		return r.continuedAt(found.Next), err
	})
	filteringSagas(cmd, &f)
	cmd.Flags().Var(filled[string]{&f.Saga}, "saga", "only this saga")
	cmd.Flags().Var(filled[string]{&f.After}, "after", "continue from where the page before ended")
	cmd.Flags().IntVar(&f.Limit, "limit", 100, "list at most this many")
	return cmd
}

func (p *page) saga(d admin.SagaDetail) {
	p.table([]any{"Saga", d.Saga}, []any{"ID", d.ID}, []any{"Status", d.Status}, []any{"Step", d.Step}, []any{"Undone because", d.Reason},
		[]any{"Started", d.StartedAt}, []any{"Changed", d.UpdatedAt}, []any{"Request", d.Request})
	var state bytes.Buffer
	switch {
	case d.Erased:
		state.WriteString("(erased by an operator)")
	case d.Sealed:
		state.WriteString("(sealed)")
	case json.Indent(&state, d.State, "", "  ") != nil:
		state.WriteString("(not readable)")
	}
	p.block(fmt.Sprintf("State, version %d", d.Version), state.String())

	p.section(rows(d.Steps, "STEP,STATUS,UNDOS,ERROR", func(s admin.SagaStep) []any { return []any{s.Name, s.Status, int64(s.Undos), s.Error} }))
	p.section(rows(d.Timers, "TIMER,DUE,MESSAGE", func(t admin.SagaTimer) []any { return []any{t.Name, t.DueAt, t.MessageID} }))
	p.section(rows(d.Messages, "AT,TOPIC,MESSAGE,NOTE", func(m admin.SagaMessage) []any { return []any{m.At, m.Topic, m.ID, m.Note} }))
}
