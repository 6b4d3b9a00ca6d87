package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

func (c *cli) traceCommand() *cobra.Command {
	return c.command("trace ID", "Follow a message from its commit to each handler", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) error {
		logs, err := a.Trace(ctx, args[0])
		if err != nil {
			return err
		}
		return c.show(logs, func(p *page) {
			for i, log := range logs {
				if i > 0 {
					p.say("")
				}
				p.log(log)
			}
		})
	})
}

func (c *cli) searchCommand() *cobra.Command {
	var after string
	var limit int
	var caused bool
	cmd := c.command("search ID|KEY", "Find messages by id or key", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) error {
		search, none := a.Search, "no message has the id or key %q"
		if caused {
			search, none = a.Caused, "message %q has caused none"
		}
		found, err := search(ctx, args[0], after, limit)
		if err != nil {
			return err
		}
		if len(found.Items) == 0 {
			return exit(exitNotFound, none, args[0])
		}
		defer c.tellNext(found.Next)
		return c.show(found.Items, func(p *page) { p.summaries("ID", found.Items) })
	})
	cmd.Flags().BoolVar(&caused, "caused", false, "list the messages that the message with this id has caused")
	return paging(cmd, &after, &limit)
}

func paging(cmd *cobra.Command, after *string, limit *int) *cobra.Command {
	cmd.Flags().StringVar(after, "after", "", "start at this `place`, which the previous page names")
	cmd.Flags().IntVar(limit, "limit", 100, "list at most this many")
	return cmd
}

func (c *cli) tellNext(next string) {
	if next != "" {
		c.tell("There are more: add --after %s", next)
	}
}

func (p *page) summaries(head string, found []admin.Summary) {
	p.table(rows(found, head+",TOPIC,KEY,STATE,WRITTEN,WAITS FOR", func(s admin.Summary) []any {
		return []any{s.ID, s.Topic, s.Key, s.State, s.CommittedAt, s.BlockedBy}
	})...)
}

// fields lays out pairs of label and value, less the empty ones.
func (p *page) fields(pairs ...[]any) {
	p.table(slices.DeleteFunc(pairs, func(pair []any) bool { return cell(pair[1]) == "" })...)
}

func (p *page) log(l admin.Log) {
	p.fields(
		[]any{"Message", l.ID}, []any{"Topic", l.Topic}, []any{"Key", l.Key}, []any{"State", l.State}, []any{"Note", l.Note},
		[]any{"Waits for", l.BlockedBy}, []any{"Due", l.DueAt}, []any{"Caused by", l.CausedBy}, []any{"Correlation", l.Correlation},
	)
	if events := timeline(l); len(events) > 0 {
		p.say("")
		p.table(rows(events, "AT,WHERE,WHAT", func(e event) []any { return []any{e.at, e.where, e.what} })...)
	}
	if len(l.Handlers) > 0 {
		p.say("")
		p.table(rows(l.Handlers, "HANDLER,STATE,FAILED ATTEMPTS,NEXT ATTEMPT,NOTE", func(o admin.Outcome) []any {
			return []any{o.Service + "/" + o.Handler, o.State, int64(len(o.Attempts)), o.NextAt, words(flagged{o.Note != "", o.Note}, flagged{o.BlockedBy != "", "behind " + o.BlockedBy})}
		})...)
	}
	if len(l.Caused) > 0 {
		p.say("")
		p.summaries("CAUSED", l.Caused)
	}
	if l.MoreCaused != "" {
		p.say("It caused more: see `millrace search --caused`.")
	}
}

type event struct {
	at          time.Time
	where, what string
}

func timeline(l admin.Log) []event {
	source := cmp.Or(l.Service, "outbox")
	events := append(failureEvents(source, l.Failures), event{l.PreparedAt, source, "prepared"}, event{l.CommittedAt, source, "committed"}, event{l.SentAt, source, "sent and confirmed"})
	for _, o := range l.Handlers {
		where := o.Service + "/" + o.Handler
		if events = append(events, failureEvents(where, o.Failures)...); o.State != admin.Dead {
			events = append(events, event{o.At, where, string(o.State)})
		}
	}
	for _, action := range l.Actions {
		events = append(events, event{action.At, action.Actor, action.Words()})
	}
	events = slices.DeleteFunc(events, func(e event) bool { return e.at.IsZero() })
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
	return events
}

func failureEvents(where string, f admin.Failures) (events []event) {
	for _, attempt := range f.Attempts {
		events = append(events, event{attempt.At, where, fmt.Sprintf("attempt %d failed: %s", attempt.Number, brief(attempt.Error))})
	}
	for _, entry := range f.Poison {
		events = append(events, event{entry.At, where, fmt.Sprintf("became poison entry %d (%s)", entry.ID, entry.Reason)})
	}
	return events
}
