package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

func (c *cli) traceCommand() *cobra.Command {
	return c.command("trace ID", "Follow a message from its commit to each handler", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		logs, err := a.Trace(ctx, args[0])
		return report{value: logs, write: func(p *page) {
			for i, log := range logs {
				if i > 0 {
					p.say("")
				}
				p.log(log)
			}
		}}, err
	})
}

func (c *cli) searchCommand() *cobra.Command {
	var after string
	var limit int
	var caused bool
	cmd := c.command("search ID|KEY", "Find messages by id or key", cobra.ExactArgs(1), func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		search, none := a.Search, "no message has the id or key %q"
		if caused {
			search, none = a.Caused, "message %q has caused none"
		}
		found, err := search(ctx, args[0], after, limit)
		if err == nil && len(found.Items) == 0 {
			err = exit(exitNotFound, none, args[0])
		}
		return list(found.Items, "", "ID,"+summaryHeads, summaryRow).continuedAt(found.Next), err
	})
	cmd.Flags().BoolVar(&caused, "caused", false, "list the messages that the message with this id has caused")
	return paging(cmd, &after, &limit)
}

const summaryHeads = "TOPIC,KEY,STATE,WRITTEN,AT EACH HANDLER"

func summaryRow(s admin.Summary) []any {
	if len(s.Handlers) == 0 {
		return []any{s.ID, s.Topic, s.Key, where(s.State, s.Paused, s.BlockedBy), s.CommittedAt, ""}
	}
	each := make([]string, len(s.Handlers))
	for i, o := range s.Handlers {
		each[i] = o.Service + "/" + o.Handler + " " + where(o.State, o.Paused, o.BlockedBy)
	}
	return []any{s.ID, s.Topic, s.Key, s.State, s.CommittedAt, strings.Join(each, "; ")}
}

func where(state admin.State, paused bool, blockedBy string) string {
	return words(flagged{true, string(state)}, flagged{paused, "paused"}, flagged{blockedBy != "", "waits for " + blockedBy})
}

func (p *page) log(l admin.Log) {
	p.fields(
		[]any{"Message", l.ID}, []any{"Topic", l.Topic}, []any{"Key", l.Key}, []any{"State", l.State}, []any{"Note", l.Note},
		[]any{"Waits for", l.BlockedBy}, []any{"Due", l.DueAt}, []any{"Caused by", l.CausedBy}, []any{"Correlation", l.Correlation},
		[]any{"Commands", commandsFor(l)},
	)
	if n := len(l.Unsent); n > 1 {
		p.say("%d unsent messages have this id. This is the first.", n)
	}
	p.section(rows(timeline(l), "AT,WHERE,WHAT", func(e event) []any { return []any{e.at, e.where, e.what} }))
	p.section(rows(l.Handlers, "HANDLER,STATE,FAILED ATTEMPTS,NEXT ATTEMPT,NOTE", func(o admin.Outcome) []any {
		return []any{o.Service + "/" + o.Handler, o.State, int64(len(o.Attempts)), o.NextAt, words(flagged{o.Note != "", o.Note}, flagged{o.BlockedBy != "", "behind " + o.BlockedBy})}
	}))
	p.section(rows(l.Caused, "CAUSED,"+summaryHeads, summaryRow))
	if l.MoreCaused != "" {
		p.say("It caused more: see `millrace search --caused`.")
	}
}

// commandsFor names what can be done with a message, as the console's buttons do.
func commandsFor(l admin.Log) string {
	can := []flagged{{l.Can.Cancel, "scheduled cancel"}, {l.Can.Settle, "prepared commit, prepared rollback, prepared resume"}, {l.Can.Resolve, "poison replay, poison discard"}}
	for _, o := range l.Handlers {
		can = append(can, flagged{o.CanCancel, "cancel " + o.Handler})
	}
	return words(can...)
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
		if o.Run != nil {
			events = append(events, event{o.Run.StartedAt, where, "began to run"}, event{o.Run.ReportedAt, where, "reported " + brief(o.Run.Progress())})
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
