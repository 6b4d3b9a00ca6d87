package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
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
	show := func(ctx context.Context, look func(context.Context) (report, error)) (report, error) {
		if watch {
			return report{}, c.watch(ctx, max(every, 100*time.Millisecond), look)
		}
		return look(ctx)
	}
	cmd := c.command("status", "Show what waits, for each topic and handler", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		return show(ctx, func(ctx context.Context) (report, error) {
			status, err := a.Status(ctx)
			return reportOf(status, (*page).status), err
		})
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it live; with --json, one line for each update")
	cmd.Flags().DurationVar(&every, "every", 2*time.Second, "the time between updates")
	return c.orFleet(cmd, func(ctx context.Context, f *admin.Fleet, _ []string) (report, error) {
		return show(ctx, func(ctx context.Context) (report, error) {
			status := f.Status(ctx)
			return report{value: status, write: func(p *page) { p.fleetStatus(status) }, verdict: incomplete(status.Unchecked)}, nil
		})
	})
}

// watch outlasts outages, and ends well when it is interrupted.
func (c *cli) watch(ctx context.Context, every time.Duration, look func(context.Context) (report, error)) (err error) {
	for ; err == nil && ctx.Err() == nil; _ = timing.Sleep(ctx, every) {
		asking, cancel := context.WithTimeout(ctx, connectTimeout)
		r, outage := look(asking)
		cancel()
		switch {
		case ctx.Err() != nil:
		case outage != nil:
			c.tell("millrace: %s", line(mask.Secrets(outage.Error())))
		case c.json:
			err = c.printJSON(r.value, "")
		default:
			err = c.print(report{write: func(p *page) { p.WriteString(pageBreak(c.out)); r.write(p) }}, nil)
		}
	}
	return err
}

func pageBreak(w io.Writer) string {
	if isTerminal(w) {
		return "\x1b[H\x1b[2J" // home, and clear
	}
	return "\n"
}

func (p *page) status(s admin.Status) {
	p.say("Service %s at %s", s.Service, cell(s.At))
	if n := s.Presence.Instances; n > 0 { // the concerns say who is not running
		p.say("Instances running: %d. See `millrace instances`.", n)
	} else if s.Presence.Absent() {
		p.say("NO INSTANCE IS RUNNING.")
	}
	if s.ForwardingPaused {
		p.say("Forwarding is PAUSED.")
	}
	for _, concern := range s.Concerns {
		if p.say("! %s %s.", concern.Subject, concern.Text); concern.Detail != "" {
			p.say("  %s", brief(concern.Detail))
		}
	}
	for _, note := range s.Notes {
		p.say("%s.", strings.TrimSuffix(note, "."))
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
			flagged{h.Running > 0, fmt.Sprintf("%d running", h.Running)},
			flagged{h.Overdue > 0, fmt.Sprintf("%d OVERDUE", h.Overdue)}, flagged{h.Postponed > 0, fmt.Sprintf("%d postponed", h.Postponed)},
			flagged{h.Early > 0, fmt.Sprintf("%d EARLY", h.Early)}, flagged{h.Healed > 0, fmt.Sprintf("%d healed", h.Healed)},
			flagged{h.Ordered, "ordered"}, flagged{h.RateLimit != "", "at most " + h.RateLimit}, flagged{len(h.Limits) > 0, strings.Join(h.Limits, ", ")},
			flagged{h.Transport == "stock", "stock router"}, flagged{h.Renamed != "", "renamed to " + h.Renamed})
		return []any{h.Handler, h.Topic, h.Backlog, h.Broker, age(h.Counts), h.Retries, h.HeldKeys, h.Poison, notes}
	})...)
	p.tenants(s)
	p.runs(s)
	if len(s.Cron) > 0 {
		p.say("")
		p.schedules(s.Cron)
	}
	p.section(rows(s.Sagas, "SAGA,RUNNING,UNDOING,STUCK", func(s admin.SagaCounts) []any {
		return []any{s.Saga, s.Running, s.Undoing, s.Stuck}
	}))
	failing := slices.DeleteFunc(topics[1:], func(t admin.TopicStatus) bool { return t.LastError == "" })
	p.section(rows(failing, "LAST ERROR OF,AT,ERROR", func(t admin.TopicStatus) []any { return []any{"topic " + t.Topic, t.LastErrorAt, brief(t.LastError)} }))
}

func (p *page) tenants(s admin.Status) {
	table := [][]any{{"WAITING AT", "TENANT", "MESSAGES", "OLDEST", "HELD BY"}}
	for _, h := range s.Handlers {
		for _, b := range h.Tenants {
			count := cell(b.Waiting) + words(flagged{b.AtLeast, "+"})
			table = append(table, []any{h.Handler, cmp.Or(b.Tenant, "(none)"), count, max(0, s.At.Sub(b.Since)).Truncate(time.Second), b.HeldBy})
		}
	}
	p.section(table)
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
	cmd := c.command("audit", "List what operators have changed, newest first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		actions, err := a.Audit(ctx, before, limit)
		return list(actions, emptyOr("Nothing has been changed.", before > 0), "ID,AT,WHO,ACTION,MESSAGES,TARGET", func(x admin.Action) []any {
			return []any{x.ID, x.At, x.Actor, x.Words(), int64(x.Messages), x.Target}
		}), err
	})
	return newestFirst(cmd, &before, &limit)
}
