package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/timing"
)

func (c *cli) jobsCommand() *cobra.Command {
	var id, before int64
	var limit int
	var wait bool
	number := cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) (err error) {
		if id, err = strconv.ParseInt(args[0], 10, 64); err != nil {
			return fmt.Errorf("%q is not a job's number: `jobs list` shows those", args[0])
		}
		return nil
	})
	all := c.command("list", "List jobs with their outcomes, newest first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) error {
		jobs, err := a.Jobs(ctx, before, limit)
		if err != nil {
			return err
		}
		return list(c, jobs, "No jobs.", "JOB,STARTED,WHO,ACTION,STATE,DONE,OUTCOME", func(j admin.Job) []any {
			return []any{j.ID, j.StartedAt, j.Actor, j.Action, jobState(j), fmt.Sprint(j.Done, " of ", j.Matched), j.Words()}
		})
	})
	all.Flags().Int64Var(&before, "before", 0, "start below this `id`, for the next page")
	all.Flags().IntVar(&limit, "limit", 100, "list at most this many")
	show := c.command("show JOB", "Show a job's progress, and what became of its messages", number, func(ctx context.Context, a *admin.Admin, _ []string) error {
		return c.showJob(ctx, a, id, wait)
	})
	show.Flags().BoolVar(&wait, "wait", false, "wait until the job has ended and none of its messages waits")
	stop := c.command("stop JOB", "Stop a job; the entries that it has not reached stay open", number, func(ctx context.Context, a *admin.Admin, _ []string) error {
		if err := a.StopJob(ctx, id); err != nil {
			return err
		}
		return c.done("Stopped job %d.", id)
	})
	return group("jobs", "Follow and stop replays and discards", all, show, stop)
}

func jobState(j admin.Job) string {
	if j.Unattended {
		return "UNATTENDED"
	}
	return string(j.State)
}

func (c *cli) showJob(ctx context.Context, a *admin.Admin, id int64, wait bool) error {
	j, err := a.Job(ctx, id)
	for told := ""; err == nil && wait && !j.Final(); j, err = a.Job(ctx, id) {
		if now := jobState(j) + ", " + j.Words(); now != told {
			c.tell("job %d: %s", id, now)
			told = now
		}
		if err := timing.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	if err == nil {
		err = c.show(j, func(p *page) { p.job(j) })
	}
	if err == nil && (j.FailedAgain > 0 || j.Final() && !j.Succeeded()) {
		return exit(exitAttention, "job %d: %s", id, j.Words())
	}
	return err
}

func (p *page) job(j admin.Job) {
	p.fields(
		[]any{"Job", j.ID}, []any{"Action", j.Action}, []any{"Entries", j.Target}, []any{"Started by", j.Actor}, []any{"Started", j.StartedAt},
		[]any{"Rate", words(flagged{j.Rate > 0, fmt.Sprint(j.Rate, " a second")})}, []any{"State", jobState(j)},
		[]any{"Note", words(flagged{j.Unattended, "it goes on when an instance of the service or a console runs"})},
		[]any{"Stopped by", j.StoppedBy}, []any{"Ended", j.EndedAt}, []any{"Done", fmt.Sprint(j.Done, " of ", j.Matched)}, []any{"Outcome", j.Words()},
	)
	for _, problem := range j.Problems {
		p.say("Skipped: %s", problem)
	}
	if len(j.Failures) > 0 {
		p.say("")
		p.table(rows(j.Failures, "NEW ENTRY,MESSAGE,ERROR", func(f admin.JobFailure) []any { return []any{f.Entry, brief(f.MessageID), brief(f.Error)} })...)
	}
}

func detaching(cmd *cobra.Command, detach *bool) *cobra.Command {
	cmd.Flags().BoolVar(detach, "detach", false, "only start the job, and leave the work to a running instance or console")
	return cmd
}

// runJob is a replay or a discard. It says which job that is, and how that stands at the end.
func (c *cli) runJob(ctx context.Context, a *admin.Admin, verb string, s admin.Selection, b admin.Bulk, detach bool) error {
	resolve, start := a.Replay, a.StartReplay
	if verb == "discard" {
		resolve, start = a.Discard, a.StartDiscard
	}
	if detach && !b.DryRun {
		dry, err := resolve(ctx, s, admin.Bulk{DryRun: true, Rate: b.Rate})
		if s.Through = dry.Through; err == nil {
			err = c.confirmJob(ctx, a, verb, s, dry)
		}
		if err != nil {
			return err
		}
		j, err := start(ctx, s, b.Rate)
		if err != nil {
			return err
		}
		return c.show(j, func(p *page) { p.say("Started job %d. See `millrace jobs show %[1]d`.", j.ID) })
	}
	var id int64
	b.Started = func(job int64) { id = job; c.tell("This is job %d. An interrupt stops it.", job) }
	err := c.resolve(ctx, a, verb, s, b, resolve)
	if id == 0 || verb == "discard" || ctx.Err() != nil {
		return err
	}
	if j, failure := a.Job(ctx, id); failure == nil {
		c.tell("So far: %s. For the outcome, run `millrace jobs show %d --wait`.", j.Words(), id)
	}
	return err
}

// confirmJob shows what a job would touch, and asks. It refuses an empty selection, which would take in entries that nobody has seen.
func (c *cli) confirmJob(ctx context.Context, a *admin.Admin, verb string, s admin.Selection, dry admin.Result) error {
	todo := dry.Matched - dry.Skipped
	if todo == 0 {
		return exit(exitRefused, "no selected entry is open, so no job was started")
	}
	if !c.json && !c.yes {
		if err := c.showGroups(ctx, a, s); err != nil {
			return err
		}
	}
	return c.confirm(ctx, "Start a job to %s %s of %s?", verb, messages(todo), a.Service())
}
