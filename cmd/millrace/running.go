package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

func (c *cli) cancelCommand() *cobra.Command {
	cmd := c.command("cancel HANDLER ID", "Stop a handler's run of a message, and never run it there again", cobra.ExactArgs(2), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		handler, id := args[0], args[1]
		if err := c.confirm(ctx, "Cancel message %s at %s? It will never run there again, and no compensation runs.", id, handler); err != nil {
			return report{}, err
		}
		o, err := a.CancelRun(ctx, handler, id)
		return reportOf(o, func(p *page, o admin.Outcome) {
			if o.State == admin.Cancelled {
				p.say("Message %s is cancelled at %s.", id, handler)
			} else {
				p.say("Message %s at %s: %s. Follow it with `millrace trace`.", id, handler, o.Note)
			}
		}), err
	})
	return c.confirming(cmd)
}

func (p *page) runs(s admin.Status) {
	table := [][]any{{"RUNNING", "MESSAGE", "FOR", "PROGRESS"}}
	for _, h := range s.Handlers {
		for _, r := range h.Runs {
			progress := words(flagged{r.Overdue, "OVERDUE"}, flagged{!r.CancelledAt.IsZero(), "CANCELLING"}, flagged{r.Progress() != "", brief(r.Progress())})
			table = append(table, []any{h.Handler, r.MessageID, max(0, s.At.Sub(r.StartedAt)).Round(time.Second), progress})
		}
	}
	p.section(table)
}
