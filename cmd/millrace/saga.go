package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

func (c *cli) sagaCommand() *cobra.Command {
	show := c.command("show SAGA ID", "Show an instance's state, steps, timers and messages", cobra.ExactArgs(2), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		d, err := a.Saga(ctx, args[0], args[1])
		return reportOf(d, (*page).saga), err
	})
	retry := c.command("retry-undo SAGA ID STEP", "Send the undo of a stuck step again", cobra.ExactArgs(3), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		return done("Asked saga %s to send the undo of %s again for %s.", args[0], args[2], args[1]), a.RetryUndo(ctx, args[0], args[1], args[2])
	})
	mark := c.command("mark-undone SAGA ID STEP", "Say that a stuck step was undone by hand, so that the instance goes on", cobra.ExactArgs(3), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		if err := c.confirm(ctx, "Has step %s of %s been undone by hand?", args[2], args[1]); err != nil {
			return report{}, err
		}
		return done("Asked saga %s to take %s as undone for %s.", args[0], args[2], args[1]), a.MarkUndone(ctx, args[0], args[1], args[2])
	})
	return group("saga", "List and show the instances of sagas, and move stuck ones on", c.sagaListCommand(), show, retry, c.confirming(mark))
}

func (c *cli) sagaListCommand() *cobra.Command {
	var f admin.SagaFilter
	var idle string
	cmd := c.command("list", "List instances, last changed first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (r report, err error) {
		if idle != "" {
			if f.Idle, err = yamlconf.ParseDuration(idle); err != nil || f.Idle <= 0 {
				return r, exit(exitUsage, "--idle %q: write a time above 0, such as 90m or 2d", idle)
			}
		}
		found, err := a.Sagas(ctx, f)
		r = list(found.Items, "None.", "SAGA,ID,STATUS,STEP,CHANGED,NOTE", func(s admin.SagaInstance) []any {
			return []any{s.Saga, s.ID, s.Status, s.Step, s.UpdatedAt, brief(cmp.Or(s.Error, s.Reason))}
		})
		r.value = found
		return r.continuedAt(found.Next), err
	})
	flags := cmd.Flags()
	flags.Var(filled[string]{&f.Saga}, "saga", "only this saga")
	flags.Var(filled[admin.SagaStatus]{&f.Status}, "status", "only running, undoing, stuck, completed or undone")
	flags.Var(filled[string]{&idle}, "idle", "only those that have not ended, and have not changed for this long: 90m, 2d")
	flags.Var(filled[string]{&f.After}, "after", "continue from where the page before ended")
	flags.IntVar(&f.Limit, "limit", 100, "list at most this many")
	return cmd
}

func (p *page) saga(d admin.SagaDetail) {
	p.table([]any{"Saga", d.Saga}, []any{"ID", d.ID}, []any{"Status", d.Status}, []any{"Step", d.Step}, []any{"Undone because", d.Reason},
		[]any{"Started", d.StartedAt}, []any{"Changed", d.UpdatedAt})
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
