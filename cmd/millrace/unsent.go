package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
)

func (c *cli) scheduledCommand() *cobra.Command {
	return group("scheduled", "List and cancel delayed messages",
		c.waitingCommand("List delayed messages, soonest first", "DUE", (*admin.Admin).Scheduled),
		c.messageCommand("cancel", "Delete a delayed message", "is cancelled", (*admin.Admin).Cancel))
}

func (c *cli) preparedCommand() *cobra.Command {
	settle := func(decision outbox.Decision) messageChange {
		return func(a *admin.Admin, ctx context.Context, topic, id string) error {
			return a.Settle(ctx, topic, id, decision)
		}
	}
	return group("prepared", "List and settle messages that wait for a decision",
		c.waitingCommand("List undecided messages; the dead ones have run out of checks", "NEXT CHECK", (*admin.Admin).Prepared),
		c.messageCommand("commit", "Send a prepared message", "is committed", settle(outbox.Commit)),
		c.messageCommand("rollback", "Drop a prepared message", "is rolled back", settle(outbox.Rollback)),
		c.messageCommand("resume", "Start the checks of an unresolved message again", "will be checked again", settle(outbox.Unknown)))
}

func (c *cli) waitingCommand(short, due string, find func(*admin.Admin, context.Context, string, int) ([]admin.Waiting, error)) *cobra.Command {
	var topic string
	var limit int
	cmd := c.command("list", short, cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) error {
		found, err := find(a, ctx, topic, limit)
		if err != nil {
			return err
		}
		if len(found) == limit {
			defer c.tell("There may be more: raise --limit.")
		}
		return list(c, found, "None.", "ID,TOPIC,KEY,STATE,WRITTEN,"+due+",NOTE", func(w admin.Waiting) []any {
			return []any{w.ID, w.Topic, w.Key, w.State, w.CommittedAt, w.DueAt, brief(w.Note)}
		})
	})
	cmd.Flags().StringVar(&topic, "topic", "", "only this topic")
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most this many")
	return cmd
}

type messageChange func(a *admin.Admin, ctx context.Context, topic, id string) error

func (c *cli) messageCommand(verb, short, outcome string, change messageChange) *cobra.Command {
	var topic string
	cmd := c.command(verb+" ID", short, cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) error {
		return c.change(a, "Message "+args[0]+" "+outcome+".", func(a *admin.Admin) error { return change(a, ctx, topic, args[0]) })
	})
	cmd.Flags().StringVar(&topic, "topic", "", "the message's topic, if its id was used on several")
	return cmd
}
