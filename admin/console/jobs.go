package console

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/timing"
)

// atOnce is the most entries that a discard may have for its answer to wait for it.
const atOnce = 100

// startJob ends a bulk action on its job's page. Only a small discard, whose outcome is known at once, returns to where it began.
func (v *visit) startJob(do action, correction []byte) (page, error) {
	s, err := v.selection()
	if err != nil {
		return page{}, err
	}
	j := admin.Job{State: admin.JobRunning, Rate: float64(v.number.rate)}
	j.Result, err = do.bulk(v.admin.As(v.operator), v.ctx, s, admin.Bulk{Rate: j.Rate, Detach: true, Correction: correction, Started: func(id int64) { j.ID = id }})
	if errors.Is(err, base.ErrAlreadyDone) {
		return v.announce(v.back(do.back), notice{Tone: "warn", Text: "Already done: " + resolvedByOthers + "."})
	} else if err != nil {
		return page{}, err
	}
	v.carryOn(j.ID)
	for do.Final && j.Rate == 0 && j.Matched <= atOnce && j.State == admin.JobRunning && !j.Unattended {
		if err := timing.Sleep(v.ctx, 20*time.Millisecond); err != nil {
			return page{}, err
		}
		if j, err = v.admin.Job(v.ctx, j.ID); err != nil {
			return page{}, err
		}
	}
	if do.Final && j.Succeeded() {
		return v.announce(v.back(do.back), notice{Tone: "good", Text: fmt.Sprintf("%s %s (%s).", do.Done, plural(j.Done, "message"), j.Target)})
	}
	return page{redirect: link("job", nil, "job", j.ID, "back", v.back(""))}, nil
}

// servingKey is the key, in a request's context, of the context that [Console.Serve] was given.
type servingKey struct{}

// carryOn works on a job after the request has ended.
func (v *visit) carryOn(id int64) {
	ctx, serving := v.ctx.Value(servingKey{}).(context.Context)
	if !serving {
		ctx = context.Background()
	}
	go func() {
		if err := v.admin.RunJob(ctx, id); err != nil && ctx.Err() == nil {
			v.cfg.Logger.Error("console: a job is left for later", "job", id, "error", err)
		}
	}()
}

// runJobs takes over the jobs of every service until ctx ends.
func (c *Console) runJobs(ctx context.Context) {
	var running sync.WaitGroup
	for _, service := range c.fleet.Services() {
		running.Go(func() {
			_ = timing.Retry(ctx, func() error {
				a, err := c.fleet.Admin(ctx, service)
				if err != nil {
					return err
				}
				return a.RunJobs(ctx)
			}, func(error) {}) // the pages name a database that is away
		})
	}
	running.Wait()
}

// jobView is a job, ready to show.
type jobView struct {
	admin.Job
	Back string
}

func (v *visit) viewJob(j admin.Job) jobView {
	if j.Unattended && !v.cfg.ReadOnly { // a console that is only mounted does not look for jobs by itself
		v.carryOn(j.ID)
	}
	return jobView{Job: j, Back: v.back("poison")}
}

// Tone is green only if every message has ended well.
func (j jobView) Tone() string {
	switch {
	case j.FailedAgain > 0:
		return "bad"
	case j.Succeeded():
		return "good"
	case j.Retrying+j.Unknown+j.Skipped+len(j.Paused) > 0 || j.Unattended || j.State == admin.JobStopped:
		return "warn"
	}
	return "info"
}

// Verb is the action, in words.
func (j jobView) Verb() string { return strings.ReplaceAll(j.Action, "_", " ") }

// Position is how many entries the job has dealt with.
func (j jobView) Position() int { return j.Done + j.Skipped }

// Left estimates the time that the rate needs for the remaining entries, or is empty.
func (j jobView) Left() string {
	if j.State != admin.JobRunning || j.Rate == 0 {
		return ""
	}
	return length(time.Duration(min(float64(j.Matched-j.Position())/j.Rate, 1e9) * float64(time.Second)))
}

func (v *visit) job() (page, error) {
	j, err := v.admin.Job(v.ctx, v.number.job)
	return page{template: "job", Title: fmt.Sprint("Job ", j.ID), Data: v.viewJob(j)}, err
}

func (v *visit) jobs() (page, error) {
	jobs, err := v.admin.Jobs(v.ctx, v.number.before, pageSize+1)
	return page{template: "jobs", Title: "Jobs", Data: paged(base.Convert(jobs, v.viewJob), func(j jobView) int64 { return j.ID })}, err
}

func (v *visit) stopJob() (page, error) {
	id := v.number.job
	back := v.back(link("job", nil, "job", id))
	if err := v.admin.As(v.operator).StopJob(v.ctx, id); errors.Is(err, admin.ErrRefused) {
		return v.unchanged(back, err)
	} else if err != nil {
		return page{}, err
	}
	return v.announce(back, notice{Tone: "good", Text: fmt.Sprintf("Stopped job %d. What it had not reached is unchanged.", id)})
}
