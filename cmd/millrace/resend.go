package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

// underWay is how long reconcile gives a message to arrive. Resend gives none: a second copy does no harm.
const underWay = 30 * time.Second

func window(w *admin.Window) narrowing {
	return narrowing{&w.Handler, &w.Topic, &w.MessageID, &w.Since, &w.Until}
}

func (c *cli) reconcileCommand() *cobra.Command {
	var w admin.Window
	cmd := c.narrowed("reconcile", "Find messages that were sent and never consumed", cobra.NoArgs, window(&w), func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		if w.Until.IsZero() {
			now, err := a.Now(ctx)
			if err != nil {
				return report{}, err
			}
			w.Until = now.Add(-underWay)
			c.tell("Leaving out the last %s, whose messages may be under way. --until 0s includes them.", underWay)
		}
		f, err := c.fleet(a)
		if err != nil {
			return report{}, err
		}
		found, err := f.Reconcile(ctx, c.service, w)
		if err != nil {
			return report{}, err
		}
		missing := 0
		for _, gap := range found.Gaps {
			if missing += gap.Missing; gap.Unsure > 0 {
				c.tell("%s/%s may have had %s already, such as %q: its inbox may have forgotten them. Resend leaves those out.",
					gap.Service, gap.Handler, messages(gap.Unsure), gap.UnsureIDs[0])
			}
		}
		err = cmp.Or(c.print(c.gaps(found), nil), c.tellUnchecked(found.Unchecked))
		if err == nil && missing > 0 {
			err = exit(exitAttention, "%s missing: `millrace resend` delivers what is missing", messages(missing))
		}
		return report{}, err
	})
	cmd.PreRun = func(*cobra.Command, []string) { c.anyService = true }
	return cmd
}

func (c *cli) gaps(found admin.Reconciliation) report {
	none, heads, several := "Nothing is missing.", "HANDLER,TOPIC,MISSING,IN BROKER,FIRST SENT,LAST SENT,FIRST ID", len(c.configs) > 1
	if len(found.Unchecked) > 0 {
		none = "No lost message was found, but not everything could be checked."
	}
	if several {
		heads += ",PUBLISHER"
	}
	r := list(found.Gaps, none, heads, func(g admin.Gap) []any {
		row := []any{g.Service + "/" + g.Handler, g.Topic, g.Missing, g.Broker, g.First, g.Last, g.IDs[0]}
		if several {
			row = append(row, g.Publisher)
		}
		return row
	})
	if several {
		r.value = found
	}
	return r
}

func (c *cli) resendCommand() *cobra.Command {
	var w admin.Window
	var b admin.Bulk
	var everyone bool
	cmd := c.narrowed("resend", "Deliver what reconcile finds again, from the history", cobra.NoArgs, window(&w), func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		f, err := c.fleet(a)
		if err != nil {
			return report{}, err
		}
		var unchecked []admin.Unchecked
		resend := func(ctx context.Context, w admin.Window, b admin.Bulk) (result admin.Result, err error) {
			result, unchecked, err = f.Resend(ctx, a.Service(), w, b)
			return result, err
		}
		if everyone {
			resend = a.ResendAll
			c.tell("Subscribers in other databases cannot be checked. Each acts again on any message that its inbox has forgotten.")
		}
		err = c.print(c.bulk(ctx, a, "resend", b, func(step admin.Bulk) (admin.Result, error) { return resend(ctx, w, step) }))
		return report{}, cmp.Or(err, c.tellUnchecked(unchecked))
	})
	cmd.Flags().BoolVar(&everyone, "everyone", false, "send every message, missing or not, through the transport: for subscribers in other databases")
	cmd.Flags().BoolVar(&w.AllowDuplicates, "allow-duplicates", false, "include messages that may then take effect twice")
	cmd.Flags().BoolVar(&w.AllowReordering, "allow-reordering", false, "include ordered handlers whose transport may still hold earlier messages")
	cmd.MarkFlagsMutuallyExclusive("everyone", "handler")
	return c.bulkFlags(cmd, &b)
}
