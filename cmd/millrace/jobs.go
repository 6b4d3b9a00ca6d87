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
	all := c.command("list", "List jobs with their outcomes, newest first", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		jobs, err := a.Jobs(ctx, before, limit)
		return list(jobs, emptyOr("No jobs.", before > 0), "JOB,STARTED,WHO,ACTION,STATE,DONE,OUTCOME", func(j admin.Job) []any {
			return []any{j.ID, j.StartedAt, j.Actor, j.Action, jobState(j), fmt.Sprint(j.Done, " of ", j.Matched), j.Words()}
		}), err
	})
	show := c.command("show JOB", "Show a job's progress, and what became of its messages", number, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		return c.showJob(ctx, a, id, wait)
	})
	show.Flags().BoolVar(&wait, "wait", false, "wait until the job has ended and none of its messages waits")
	stop := c.command("stop JOB", "Stop a job; the entries that it has not reached stay open", number, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		return done("Stopped job %d.", id), a.StopJob(ctx, id)
	})
	return group("jobs", "Follow and stop replays and discards", newestFirst(all, &before, &limit), show, stop)
}

func jobState(j admin.Job) string {
	if j.Unattended {
		return "UNATTENDED"
	}
	return string(j.State)
}

func (c *cli) showJob(ctx context.Context, a *admin.Admin, id int64, wait bool) (report, error) {
	j, err := a.Job(ctx, id)
	for told := ""; err == nil && wait && !j.Final(); j, err = a.Job(ctx, id) {
		if now := jobState(j) + ", " + j.Words(); now != told {
			c.tell("job %d: %s", id, now)
			told = now
		}
		if err := timing.Sleep(ctx, time.Second); err != nil {
			return report{}, err
		}
	}
	r := reportOf(j, (*page).job)
	if j.FailedAgain > 0 || j.Final() && !j.Succeeded() {
		r.verdict = exit(exitAttention, "job %d: %s", id, j.Words())
	}
	return r, err
}

func (p *page) job(j admin.Job) {
	p.fields(
		[]any{"Job", j.ID}, []any{"Action", j.Action}, []any{"Selection", j.Target}, []any{"Started by", j.Actor}, []any{"Started", j.StartedAt},
		[]any{"Rate", words(flagged{j.Rate > 0, fmt.Sprint(j.Rate, " a second")})}, []any{"State", jobState(j)},
		[]any{"Note", words(flagged{j.Unattended, "it goes on when an instance of the service or a console runs"})},
		[]any{"Stopped by", j.StoppedBy}, []any{"Ended", j.EndedAt}, []any{"Done", fmt.Sprint(j.Done, " of ", j.Matched)}, []any{"Outcome", j.Words()},
	)
	for _, problem := range j.Problems {
		p.say("Skipped: %s", problem)
	}
	p.section(rows(j.Failures, "NEW ENTRY,MESSAGE,ERROR", func(f admin.JobFailure) []any { return []any{f.Entry, brief(f.MessageID), brief(f.Error)} }))
}
