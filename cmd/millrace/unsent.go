package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
)

func (c *cli) scheduledCommand() *cobra.Command {
	return group("scheduled", "List and cancel delayed messages",
		c.waitingCommand("List delayed messages, soonest first", "DUE", admin.Scheduled),
		c.cancelScheduledCommand())
}

// cancelScheduledCommand asks first only if the id is that of several messages.
func (c *cli) cancelScheduledCommand() *cobra.Command {
	var topic string
	cmd := c.command("cancel ID", "Delete a delayed message", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		logs, err := a.Trace(ctx, args[0])
		if err != nil {
			return report{}, err
		}
		outcome := "Message " + args[0] + " is cancelled."
		for _, l := range logs {
			if n := len(l.Unsent); n > 1 && l.Can.Cancel && (l.Topic == topic || topic == "" && len(logs) == 1) {
				for _, w := range l.Unsent {
					c.tell("Due %s: %s", cmp.Or(cell(w.DueAt), "now"), line(brief(readable(w.Message.Payload))))
				}
				if err := c.confirm(ctx, "Cancel %s that have one id?", messages(n)); err != nil {
					return report{}, err
				}
				if now, err := a.Trace(ctx, args[0]); err != nil || slices.ContainsFunc(now, func(o admin.Log) bool { return o.Topic == l.Topic && len(o.Unsent) != n }) {
					return report{}, cmp.Or(err, exit(exitRefused, "the messages with this id have changed since you were asked: look at them again"))
				}
				outcome = messages(n) + " with the id " + args[0] + " are cancelled."
			}
		}
		return change(a, outcome, func(a *admin.Admin) error { return a.Cancel(ctx, topic, args[0]) })
	})
	cmd.Flags().StringVar(&topic, "topic", "", "the message's topic, if its id was used on several")
	return c.confirming(cmd)
}

func (c *cli) preparedCommand() *cobra.Command {
	settle := func(decision outbox.Decision) messageChange {
		return func(a *admin.Admin, ctx context.Context, topic, id string) error {
			return a.Settle(ctx, topic, id, decision)
		}
	}
	return group("prepared", "List and settle messages that wait for a decision",
		c.waitingCommand("List undecided messages; the dead ones have run out of checks", "NEXT CHECK", admin.Prepared),
		c.messageCommand("commit", "Send a prepared message", "is committed", settle(outbox.Commit)),
		c.messageCommand("rollback", "Drop a prepared message", "is rolled back", settle(outbox.Rollback)),
		c.messageCommand("resume", "Check a prepared message now, even if its checks have run out", "is due for a check", settle(outbox.Unknown)))
}

func (c *cli) waitingCommand(short, due string, state admin.State) *cobra.Command {
	var all bool
	l := admin.WaitingFilter{State: state}
	cmd := c.command("list", short, cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		none := emptyOr("None.", l.Topic+l.ID+l.After != "")
		if all {
			l.State = ""
		} else if state == admin.Scheduled {
			none += " For the messages that are due and not sent, add --all."
		}
		found, err := a.Waiting(ctx, l)
		return list(found.Items, none, "ID,TOPIC,KEY,STATE,WRITTEN,"+due+",NOTE", func(w admin.Waiting) []any {
			return []any{w.ID, w.Topic, w.Key, w.State, w.CommittedAt, w.DueAt, brief(cmp.Or(w.LastError, w.Note))}
		}).continuedAt(found.Next), err
	})
	if state == admin.Scheduled {
		cmd.Flags().BoolVar(&all, "all", false, "list the whole outbox, with the messages that are due")
	}
	cmd.Flags().StringVar(&l.Topic, "topic", "", "only this topic")
	cmd.Flags().StringVar(&l.ID, "message", "", "only the message with this id")
	return paging(cmd, &l.After, &l.Limit)
}

type messageChange func(a *admin.Admin, ctx context.Context, topic, id string) error

func (c *cli) messageCommand(verb, short, outcome string, do messageChange) *cobra.Command {
	var topic string
	cmd := c.command(verb+" ID", short, cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		return change(a, "Message "+args[0]+" "+outcome+".", func(a *admin.Admin) error { return do(a, ctx, topic, args[0]) })
	})
	cmd.Flags().StringVar(&topic, "topic", "", "the message's topic, if its id was used on several")
	return cmd
}
