package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

// moment is a flag that takes a time, or how long ago.
type moment struct {
	at *time.Time
	// ago is set if the flag said how long ago. That counts on the database's clock, which is read later.
	ago *time.Duration
}

func (*moment) Type() string     { return "time" }
func (m *moment) String() string { return cell(*m.at) }

func (m *moment) Set(text string) error {
	if ago, err := yamlconf.ParseDuration(text); err == nil && ago >= 0 {
		m.ago = &ago
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			*m.at, m.ago = at, nil
			return nil
		}
	}
	return errors.New("write how long ago, such as 90m or 2d, or a time, such as 2026-03-01T15:04")
}

func (m *moment) resolve(ctx context.Context, a *admin.Admin) error {
	if m.ago == nil {
		return nil
	}
	now, err := a.Now(ctx)
	*m.at = now.Add(-*m.ago)
	return err
}

// filled is a flag that narrows a choice. An unset shell variable must not widen it instead.
type filled[T ~string] struct{ into *T }

func (filled[T]) Type() string     { return "string" }
func (f filled[T]) String() string { return string(*f.into) }

func (f filled[T]) Set(text string) error {
	if *f.into = T(text); text == "" {
		return errors.New("give a value, or leave the flag out")
	}
	return nil
}

// narrowing says where to put the flags that poison and the history share.
type narrowing struct {
	handler, topic, id *string
	since, until       *time.Time
}

// narrowed returns a command that has those flags.
func (c *cli) narrowed(use, short string, args cobra.PositionalArgs, n narrowing, do action) *cobra.Command {
	since, until := &moment{at: n.since}, &moment{at: n.until}
	cmd := c.command(use, short, args, func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		if err := cmp.Or(since.resolve(ctx, a), until.resolve(ctx, a)); err != nil {
			return report{}, err
		}
		return do(ctx, a, args)
	})
	flags := cmd.Flags()
	flags.Var(filled[string]{n.handler}, "handler", "only this handler")
	flags.Var(filled[string]{n.topic}, "topic", "only this topic")
	flags.Var(filled[string]{n.id}, "message", "only the message with this id")
	flags.Var(since, "since", "only from this time on, by the database's clock: 90m, 2d, 2026-03-01T15:04")
	flags.Var(until, "until", "only before this time")
	_ = cmd.RegisterFlagCompletionFunc("handler", c.completeNames("handler")) // the flag is there
	return cmd
}

func (c *cli) bulkFlags(cmd *cobra.Command, b *admin.Bulk) *cobra.Command {
	cmd.Flags().BoolVar(&b.DryRun, "dry-run", false, "say what would be done, and change nothing")
	cmd.Flags().Float64Var(&b.Rate, "rate", 0, "at most this many messages a second (default no bound)")
	return c.confirming(cmd)
}

// bulk takes an action through its dry run, confirmation and progress. The verb is what it does, such as "replay".
func (c *cli) bulk(ctx context.Context, a *admin.Admin, verb string, b admin.Bulk, run func(admin.Bulk) (admin.Result, error)) (report, error) {
	result, err := run(admin.Bulk{DryRun: true, Rate: b.Rate})
	if err != nil {
		return report{}, err
	}
	if todo := result.Matched - result.Skipped; !b.DryRun && todo > 0 {
		if err := c.confirm(ctx, "%s %s of %s?", strings.ToUpper(verb[:1])+verb[1:], messages(todo), a.Service()); err != nil {
			return report{}, err
		}
		each := rate.Sometimes{Interval: time.Second}
		b.Progress = func(r admin.Result) {
			each.Do(func() { c.tell("%s: %d of %d", verb, r.Done+r.Skipped, r.Matched) })
		}
		result, err = run(b)
	}
	if err == nil && result.Skipped > 0 {
		err = exit(exitRefused, "%d skipped:\n%s", result.Skipped, strings.Join(result.Problems, "\n"))
	}
	return report{value: result, verdict: err, write: func(p *page) {
		if b.DryRun {
			p.say("Dry run: would %s %s.", verb, messages(result.Matched-result.Skipped))
		} else {
			p.say("%s: %d of %s done.", verb, result.Done, messages(result.Matched))
		}
		if result.Note != "" {
			p.say("%s", result.Note)
		}
	}}, nil
}

func messages(n int) string { return several(n, "message") }

func several(n int, noun string) string { return fmt.Sprint(n, " ", english.PluralWord(n, noun, "")) }

// clashing finds the flags in cobra's error about a group of which only one may be set.
var clashing = regexp.MustCompile(`\[([^]]+)] were all set`)

func (c *cli) checkFlags(cmd *cobra.Command) error {
	if strings.TrimSpace(c.actor) == "" && (c.actor != "" || cmd.Flags().Changed("actor")) {
		return errors.New("the actor is blank: give a name, or leave out --actor and $MILLRACE_ACTOR")
	}
	err := cmd.ValidateFlagGroups()
	if found := clashing.FindStringSubmatch(fmt.Sprint(err)); found != nil {
		return fmt.Errorf("--%s cannot be used together: give only one", strings.ReplaceAll(found[1], " ", " and --"))
	}
	return err
}

func paging(cmd *cobra.Command, after *string, limit *int) *cobra.Command {
	cmd.Flags().StringVar(after, "after", "", "start at this `place`, which the previous page names")
	cmd.Flags().IntVar(limit, "limit", 100, "list at most this many")
	return cmd
}

// newestFirst is [paging] for a list whose pages go by id.
func newestFirst(cmd *cobra.Command, before *int64, limit *int) *cobra.Command {
	cmd.Flags().Int64Var(before, "before", 0, "start below this `id`, for the next page")
	cmd.Flags().IntVar(limit, "limit", 100, "list at most this many")
	return cmd
}
