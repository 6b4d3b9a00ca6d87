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
	show := c.command("show SAGA ID", "Show an instance's state, steps, timers and messages", cobra.ExactArgs(2), func(ctx context.Context, a *admin.Admin, args []string) error {
		d, err := a.Saga(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		return c.show(d, func(p *page) { p.saga(d) })
	})
	retry := c.command("retry-undo SAGA ID STEP", "Send the undo of a stuck step again", cobra.ExactArgs(3), func(ctx context.Context, a *admin.Admin, args []string) error {
		if err := a.RetryUndo(ctx, args[0], args[1], args[2]); err != nil {
			return err
		}
		return c.done("Asked saga %s to send the undo of %s again for %s.", args[0], args[2], args[1])
	})
	mark := c.command("mark-undone SAGA ID STEP", "Say that a stuck step was undone by hand, so that the instance goes on", cobra.ExactArgs(3), func(ctx context.Context, a *admin.Admin, args []string) error {
		if err := c.confirm(ctx, "Has step %s of %s been undone by hand?", args[2], args[1]); err != nil {
			return err
		}
		if err := a.MarkUndone(ctx, args[0], args[1], args[2]); err != nil {
			return err
		}
		return c.done("Asked saga %s to take %s as undone for %s.", args[0], args[2], args[1])
	})
	return group("saga", "List and show the instances of sagas, and move stuck ones on", c.sagaListCommand(), show, retry, c.confirming(mark))
}

func (c *cli) sagaListCommand() *cobra.Command {
	var f admin.SagaFilter
	var idle string
	cmd := c.command("list", "List instances, last changed first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (err error) {
		if idle != "" {
			if f.Idle, err = yamlconf.ParseDuration(idle); err != nil || f.Idle <= 0 {
				return exit(exitUsage, "--idle %q: write a time above 0, such as 90m or 2d", idle)
			}
		}
		found, err := a.Sagas(ctx, f)
		if err != nil {
			return err
		}
		defer c.tellNext(found.Next)
		return c.show(found, func(p *page) {
			if len(found.Items) == 0 {
				p.say("None.")
				return
			}
			p.table(rows(found.Items, "SAGA,ID,STATUS,STEP,CHANGED,NOTE", func(s admin.SagaInstance) []any {
				return []any{s.Saga, s.ID, s.Status, s.Step, s.UpdatedAt, brief(cmp.Or(s.Error, s.Reason))}
			})...)
		})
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

	for _, table := range [][][]any{
		rows(d.Steps, "STEP,STATUS,UNDOS,ERROR", func(s admin.SagaStep) []any { return []any{s.Name, s.Status, int64(s.Undos), s.Error} }),
		rows(d.Timers, "TIMER,DUE,MESSAGE", func(t admin.SagaTimer) []any { return []any{t.Name, t.DueAt, t.MessageID} }),
		rows(d.Messages, "AT,TOPIC,MESSAGE,NOTE", func(m admin.SagaMessage) []any { return []any{m.At, m.Topic, m.ID, m.Note} }),
	} {
		if len(table) > 1 {
			p.say("")
			p.table(table...)
		}
	}
}

// sagas is the part of the status that only a service with sagas has.
func (p *page) sagas(all []admin.SagaCounts) {
	if len(all) > 0 {
		p.say("")
		p.table(rows(all, "SAGA,RUNNING,UNDOING,STUCK,LAST ERROR", func(s admin.SagaCounts) []any {
			return []any{s.Saga, s.Running, s.Undoing, s.Stuck, brief(s.LastError)}
		})...)
	}
}
