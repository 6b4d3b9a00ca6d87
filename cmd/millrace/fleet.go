package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

// fleetStatus ends with a summary of the trouble, where it stays in view.
func (p *page) fleetStatus(s admin.FleetStatus) {
	for _, service := range s.Services {
		p.status(service)
		p.say("")
	}
	ends := func(all []admin.FlowEnd) string {
		words := make([]string, len(all))
		for i, end := range all {
			if words[i] = strings.TrimSuffix(end.Service+"/"+end.Handler, "/"); end.Rate != nil {
				words[i] += fmt.Sprintf(" (%.1f/s)", *end.Rate)
			}
		}
		return strings.Join(words, ", ")
	}
	p.table(rows(s.Flows, "TOPIC,PUBLISHERS,HANDLERS", func(f admin.Flow) []any { return []any{f.Topic, ends(f.Publishers), ends(f.Handlers)} })...)
	p.say("")
	summary := rows(s.Services, "SERVICE,STATE", func(service admin.Status) []any {
		if n := len(service.Concerns); n > 0 {
			return []any{service.Service, fmt.Sprintf("NEEDS ATTENTION: %d above, marked with !", n)}
		}
		return []any{service.Service, "clear"}
	})
	for _, u := range s.Unchecked {
		summary = append(summary, []any{u.Service, "NO ANSWER: " + u.Reason})
	}
	p.table(summary...)
}

func (c *cli) followCommand() *cobra.Command {
	return c.orFleet(c.command("follow ID|KEY|CORRELATION", "Follow related messages, such as an order's, through every service", cobra.ExactArgs(1),
		func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
			f, err := c.fleet(a)
			if err != nil {
				return report{}, err
			}
			return c.follow(ctx, f, args)
		}), c.follow)
}

func (c *cli) follow(ctx context.Context, f *admin.Fleet, args []string) (report, error) {
	j := f.Follow(ctx, args[0])
	if len(j.Steps) == 0 {
		return report{}, cmp.Or(c.tellUnchecked(j.Unchecked), exit(exitNotFound, "no message that could be searched has the id, key or correlation id %q", args[0]))
	}
	return report{}, cmp.Or(c.print(reportOf(j, (*page).journey), nil), c.tellUnchecked(j.Unchecked))
}

func (p *page) journey(j admin.Journey) {
	p.say("%s: %s.", messages(len(j.Steps)), j.Summary)
	for _, s := range j.Sagas {
		p.say("Instance %s of saga %s in %s is %s. %s", s.ID, s.Saga, s.Service, s.Status, brief(cmp.Or(s.Request, s.Error, s.Reason)))
	}
	for _, s := range j.Steps {
		if s.Trouble != "" {
			p.say("! %s %s: %s", s.Topic, s.ID, brief(s.Trouble))
		}
	}
	p.say("")
	table := [][]any{{"MESSAGE", "TOPIC", "WHERE", "STATE", "AT", "NOTE"}}
	for _, s := range j.Steps {
		state := s.State
		if !s.SentAt.IsZero() || s.Service == "" {
			state = admin.Sent
		}
		table = append(table, []any{strings.Repeat("  ", min(s.Depth, 10)) + s.ID, s.Topic, s.Service, state, cmp.Or(s.SentAt, s.CommittedAt), s.Note})
		for _, o := range s.Handlers {
			table = append(table, []any{" ", " ", o.Service + "/" + o.Handler, o.State, o.At, cmp.Or(brief(o.Problem()), o.Note)})
		}
	}
	p.table(table...)
}
