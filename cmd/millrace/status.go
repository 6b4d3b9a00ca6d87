package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/timing"
)

func (c *cli) statusCommand() *cobra.Command {
	var watch bool
	var every time.Duration
	cmd := c.command("status", "Show what waits, for each topic and handler", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) error {
		if watch {
			return c.watch(ctx, a, max(every, 100*time.Millisecond))
		}
		status, err := a.Status(ctx)
		if err != nil {
			return err
		}
		return c.show(status, func(p *page) { p.status(status) })
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it live; with --json, one line for each update")
	cmd.Flags().DurationVar(&every, "every", 2*time.Second, "the time between updates")
	return c.orFleet(cmd, func(ctx context.Context, f *admin.Fleet, _ []string) error {
		if watch {
			return c.watchFleet(ctx, f, max(every, 100*time.Millisecond))
		}
		return c.fleetStatus(ctx, f)
	})
}

// watch outlasts outages, and ends well when it is interrupted.
func (c *cli) watch(ctx context.Context, a *admin.Admin, every time.Duration) error {
	for ; ctx.Err() == nil; _ = timing.Sleep(ctx, every) {
		asking, cancel := context.WithTimeout(ctx, connectTimeout)
		status, err := a.Status(asking)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			c.tell("millrace: %s", line(mask.Secrets(err.Error())))
			continue
		case c.json:
			err = c.printJSON(status, "")
		default:
			err = c.show(status, func(p *page) { p.WriteString(pageBreak(c.out)); p.status(status) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func pageBreak(w io.Writer) string {
	if isTerminal(w) {
		return "\x1b[H\x1b[2J" // home, and clear
	}
	return "\n"
}

func (p *page) status(s admin.Status) {
	p.say("Service %s at %s", s.Service, cell(s.At))
	p.instances(s)
	if s.ForwardingPaused {
		p.say("Forwarding is PAUSED.")
	}
	for _, concern := range s.Concerns {
		p.say("! %s %s.", concern.Subject, concern.Text)
	}
	if s.BrokerError != "" {
		p.say("No backlog from the broker: %s", s.BrokerError)
	}
	if s.Partial {
		p.say("A queue is too long to read whole: totals are right, and their breakdown is partial.")
	}

	p.say("")
	topics := append([]admin.TopicStatus{{Topic: "(all)", Counts: s.Outbox}}, s.Topics...)
	p.table(rows(topics, "OUTBOX,BACKLOG,OLDEST,RETRIES,HELD KEYS,SCHEDULED,PREPARED,UNROUTABLE,POISON", func(t admin.TopicStatus) []any {
		return []any{t.Topic, t.Backlog, age(t.Counts), t.Retries, t.HeldKeys, t.Scheduled, t.Undecided(), t.Unroutable, t.OtherPoison()}
	})...)
	p.say("")
	p.table(rows(s.Handlers, "HANDLER,TOPIC,BACKLOG,BROKER,OLDEST,RETRIES,HELD KEYS,POISON,NOTES", func(h admin.HandlerStatus) []any {
		notes := words(flagged{h.Paused, "PAUSED"}, flagged{!h.Subscribed, "NOT SUBSCRIBED"}, absence(h.Presence),
			flagged{h.Breaker != nil, "BREAKER OPEN"}, flagged{h.SubscribeError != "", "DISCONNECTED"},
			flagged{h.Overdue > 0, fmt.Sprintf("%d OVERDUE", h.Overdue)}, flagged{h.Postponed > 0, fmt.Sprintf("%d postponed", h.Postponed)},
			flagged{h.Ordered, "ordered"}, flagged{h.RateLimit != "", "at most " + h.RateLimit}, flagged{h.Transport == "stock", "stock router"},
			flagged{h.Renamed != "", "renamed to " + h.Renamed})
		return []any{h.Handler, h.Topic, h.Backlog, h.Broker, age(h.Counts), h.Retries, h.HeldKeys, h.Poison, notes}
	})...)
	if len(s.Cron) > 0 {
		p.say("")
		p.schedules(s.Cron)
	}
	p.sagas(s.Sagas)

	failures := [][]any{{"LAST ERROR OF", "AT", "ERROR"}}
	failed := func(name string, n admin.Counts) {
		if n.LastError != "" {
			failures = append(failures, []any{name, n.LastErrorAt, brief(n.LastError)})
		}
	}
	for _, t := range s.Topics {
		failed("topic "+t.Topic, t.Counts)
	}
	for _, h := range s.Handlers {
		failed("handler "+h.Handler, h.Counts)
		if h.Breaker != nil {
			failures = append(failures, []any{"breaker of " + h.Handler, h.Breaker.Since, brief(h.Breaker.Error)})
		}
		if h.SubscribeError != "" {
			failures = append(failures, []any{"subscription of " + h.Handler, s.At, brief(h.SubscribeError)})
		}
	}
	if len(failures) > 1 {
		p.say("")
		p.table(failures...)
	}
}

func age(n admin.Counts) string {
	if n.Backlog == 0 {
		return ""
	}
	return (time.Duration(n.OldestSeconds) * time.Second).String()
}

type flagged struct {
	set  bool
	word string
}

func words(all ...flagged) string {
	var set []string
	for _, f := range all {
		if f.set {
			set = append(set, f.word)
		}
	}
	return strings.Join(set, ", ")
}

func (c *cli) auditCommand() *cobra.Command {
	var before int64
	var limit int
	cmd := c.command("audit", "List what operators have changed, newest first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) error {
		actions, err := a.Audit(ctx, before, limit)
		if err != nil {
			return err
		}
		return list(c, actions, "Nothing has been changed.", "ID,AT,WHO,ACTION,MESSAGES,TARGET", func(x admin.Action) []any {
			return []any{x.ID, x.At, x.Actor, x.Words(), int64(x.Messages), x.Target}
		})
	})
	cmd.Flags().Int64Var(&before, "before", 0, "start below this `id`, for the next page")
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most this many")
	return cmd
}
