package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

// itemsShown bounds each list of an erasure's text. Its JSON has them all.
const itemsShown = 20

// An eraser is one service's admin, or a fleet.
type eraser interface {
	Erase(context.Context, admin.Erasure) (admin.ErasureResult, error)
}

func (c *cli) eraseCommand() *cobra.Command {
	var e admin.Erasure
	cmd := c.command("erase", "Remove the payloads, metadata and error text of a key or a message, for good", cobra.NoArgs,
		func(ctx context.Context, a *admin.Admin, _ []string) (report, error) { return c.erase(ctx, a, e) })
	c.orFleet(cmd, func(ctx context.Context, f *admin.Fleet, _ []string) (report, error) { return c.erase(ctx, f, e) })
	flags := cmd.Flags()
	flags.Var(filled[string]{&e.Key}, "key", "the messages with this key, and the saga instances with this id")
	flags.Var(filled[string]{&e.MessageID}, "message", "the message with this id")
	flags.BoolVar(&e.DryRun, "dry-run", false, "say what would be done, and change nothing")
	cmd.MarkFlagsOneRequired("key", "message")
	cmd.MarkFlagsMutuallyExclusive("key", "message")
	return c.confirming(cmd)
}

func (c *cli) erase(ctx context.Context, from eraser, e admin.Erasure) (report, error) {
	asks, step := !e.DryRun && !c.yes, e // with --yes, the tables are searched only once
	step.DryRun = e.DryRun || asks
	result, err := from.Erase(ctx, step)
	if asks && err != nil {
		return report{}, err
	}
	// With nothing to ask about, the plan is the result. A second run could erase what has finished since.
	if asks && len(result.Erased)+result.Actions > 0 {
		if err := c.confirmErasure(ctx, result); err != nil {
			return report{}, err
		}
		result, err = from.Erase(ctx, e)
	}
	if err != nil && len(result.Erased)+result.Actions == 0 {
		return report{}, err
	}
	if err == nil && len(result.Left) > 0 {
		err = exit(exitRefused, "%s left: erase again when that work has finished", countItems(result.Left))
	}
	return report{value: result, write: func(p *page) { p.erasure(result, e.DryRun) }, verdict: err}, nil
}

func (c *cli) confirmErasure(ctx context.Context, plan admin.ErasureResult) error {
	var p page
	p.erasureItems("TO ERASE", plan.Erased)
	if _, err := p.WriteTo(c.err); err != nil {
		return err
	}
	return c.confirm(ctx, "Erase %s? This cannot be undone.", countErased(plan))
}

func (p *page) erasure(r admin.ErasureResult, dryRun bool) {
	head, outcome := "ERASED", "Erased "+countErased(r)
	if len(r.Erased)+r.Actions == 0 {
		outcome = "Nothing to erase"
	} else if dryRun {
		head, outcome = "TO ERASE", "Dry run: would erase "+countErased(r)
	}
	p.erasureItems(head, r.Erased)
	p.erasureItems("LEFT", r.Left)
	p.say("%s.", outcome)
	p.say("%s", r.Note)
}

// erasureItems puts the items with a note first, so that a long list does not hide them.
func (p *page) erasureItems(head string, items []admin.ErasureItem) {
	if len(items) == 0 {
		return
	}
	items = slices.SortedStableFunc(slices.Values(items), func(a, b admin.ErasureItem) int { return min(len(b.Note), 1) - min(len(a.Note), 1) })
	p.table(rows(items[:min(len(items), itemsShown)], head+",OF,NOTE", func(item admin.ErasureItem) []any {
		return []any{item.ID, cmp.Or(item.Topic, "saga "+item.Saga), item.Note}
	})...)
	if len(items) > itemsShown {
		p.say("There are %d more: --json lists them all.", len(items)-itemsShown)
	}
	p.say("")
}

func countErased(r admin.ErasureResult) string {
	return words(flagged{len(r.Erased) > 0, countItems(r.Erased)}, flagged{r.Actions > 0, "the filters of " + several(r.Actions, "audited action")})
}

func countItems(items []admin.ErasureItem) string {
	n := len(slices.DeleteFunc(slices.Clone(items), func(item admin.ErasureItem) bool { return item.Saga != "" }))
	return words(flagged{n > 0, messages(n)}, flagged{len(items) > n, several(len(items)-n, "saga instance")})
}
