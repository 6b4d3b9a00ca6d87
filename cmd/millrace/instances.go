package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

func (c *cli) instancesCommand() *cobra.Command {
	return c.command("instances", "List the running instances, and those that ended recently", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		instances, err := a.Instances(ctx)
		const none = "No instance has reported."
		return list(instances, none, "HOST,PID,VERSION,STATE,STARTED,LAST SEEN,RUNS", func(in admin.Instance) []any {
			runs := words(flagged{in.Forwards, "forwarder"}, flagged{len(in.Handlers) > 0, "handlers " + strings.Join(in.Handlers, " ")},
				flagged{len(in.Schedules) > 0, "schedules " + strings.Join(in.Schedules, " ")})
			return []any{in.Host, in.PID, in.Version, in.State, in.StartedAt, in.SeenAt, runs}
		}), err
	})
}

// absence is the note for a handler or a schedule that nobody is known to run.
func absence(p admin.Presence) flagged {
	if p.Absent() {
		return flagged{true, "NO INSTANCE since " + cell(p.Since)}
	}
	return flagged{p.State == admin.RunUnknown, "no heartbeat"}
}
