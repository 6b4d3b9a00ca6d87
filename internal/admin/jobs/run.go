package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// A batch commits together with its job's new position, under a lock on the job. So a job does each
// entry once, and keeps to its rate, however many processes work on it. The takeover time only saves work.

const (
	// jobPoll is the time between looks for jobs that nobody works on.
	jobPoll = 2 * time.Second
	// jobLease is how late a batch may be before another process takes the job over.
	jobLease = 10 * time.Second
)

// RunJobs carries on the service's jobs that no other process works on, until ctx ends, and then returns nil.
// A running router calls it, and so does a console that serves. Any number of processes may.
func (a Admin) RunJobs(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	var taken sync.Map
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			a.DB.Trouble("carry on a job", err)
		}
	}
	for ; ctx.Err() == nil; _ = timing.Sleep(ctx, jobPoll) {
		var jobs []tables.Job
		report(a.DB.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			jobs, err = tables.Jobs.Unattended(ctx, s, a.Config.Service)
			return err
		}))
		for _, j := range jobs {
			if _, busy := taken.LoadOrStore(j.ID, true); !busy {
				running.Go(func() {
					defer taken.Delete(j.ID)
					report(a.RunJob(ctx, j.ID))
				})
			}
		}
	}
	return nil
}

// RunJob works on one job until that has finished or is stopped. It returns at once if another process works on it.
// If ctx ends or the database fails, the job is left for [Admin.RunJobs].
func (a Admin) RunJob(ctx context.Context, id int64) error {
	j, err := a.changeJob(ctx, id, func(_ context.Context, _ *sqldb.Tx, j *tables.Job) error {
		if j.TakeoverAt.IsZero() || j.TakeoverAt.After(j.Now) {
			return errOvertaken
		}
		j.TakeoverAt = j.Now.Add(max(0, j.NextAt.Sub(j.Now)) + jobLease)
		return nil
	})
	if errors.Is(err, errOvertaken) {
		return nil
	} else if err != nil {
		return err
	}
	r := &runner{Admin: a}
	r.see(j, time.Now())
	if err := r.run(ctx); err != nil {
		r.leave(ctx, func(j *tables.Job) { j.TakeoverAt = j.Now })
		return err
	}
	return a.concludeJob(ctx, r.job)
}

// concludeJob stores the outcome of a job that has ended, so that it need not be counted for each reader.
// While messages still wait, it sets a time to look again.
func (a Admin) concludeJob(ctx context.Context, ended tables.Job) (err error) {
	var fates tables.Fates
	if ended.Action != actionDiscard {
		err = a.DB.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			fates, err = tables.Poison.Fates(ctx, s, ended)
			return err
		})
	}
	_, storeErr := a.changeJob(ctx, ended.ID, func(_ context.Context, _ *sqldb.Tx, j *tables.Job) error {
		if err != nil || fates.Waiting > 0 {
			j.TakeoverAt = j.Now.Add(min(max(j.Now.Sub(j.EndedAt), jobPoll), 10*time.Minute))
		} else {
			j.Fates, j.TakeoverAt = &fates, time.Time{}
		}
		return nil
	})
	return errors.Join(err, storeErr)
}

// errOvertaken means that another process has moved the job on, or stopped it.
var errOvertaken = errors.New("the job has changed")

// runner works on one job.
type runner struct {
	Admin
	progress func()
	sagas    *tables.SagaList // nil in a job on poison entries

	job  tables.Job // as last seen
	next time.Time  // the job's NextAt, on this process's clock
}

// see notes the job as it was at the given moment.
func (r *runner) see(j tables.Job, at time.Time) { r.job, r.next = j, at.Add(j.NextAt.Sub(j.Now)) }

func (r *runner) run(ctx context.Context) error {
	if r.job.State != tables.JobRunning {
		return nil
	}
	var entries []int64
	err := r.DB.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		entries, r.sagas, err = tables.Jobs.Entries(ctx, s, r.job)
		return err
	})
	for err == nil && r.job.State == tables.JobRunning {
		if err = r.pace(ctx); err == nil {
			left := entries[r.job.Position():]
			err = r.apply(ctx, left[:min(len(left), base.BatchSize(r.job.Rate))])
		}
		if errors.Is(err, errOvertaken) {
			err = r.reread(ctx)
		}
		if err == nil && r.progress != nil {
			r.progress()
		}
	}
	return err
}

func (r *runner) reread(ctx context.Context) error {
	return r.DB.Read(ctx, func(ctx context.Context, s sqldb.Querier) error {
		j, err := tables.Jobs.Get(ctx, s, r.Config.Service, r.job.ID)
		if err == nil {
			r.see(j, time.Now())
		}
		return err
	})
}

// pace waits until the rate allows the next batch. During a long wait it looks whether the job was stopped.
func (r *runner) pace(ctx context.Context) error {
	until, position := r.next, r.job.Position()
	for time.Until(until) > jobPoll {
		if err := errors.Join(timing.Sleep(ctx, jobPoll), r.reread(ctx)); err != nil {
			return err
		}
		if r.job.State != tables.JobRunning || r.job.Position() != position {
			return errOvertaken
		}
	}
	return timing.Sleep(ctx, time.Until(until))
}

// apply runs a failed batch singly, and skips an entry that fails by itself, so that it stops no other.
// In an outage the skip cannot be stored either, so no entry is skipped for that.
func (r *runner) apply(ctx context.Context, batch []int64) error {
	err := r.advance(ctx, len(batch), func(ctx context.Context, tx *sqldb.Tx, j *tables.Job) error { return r.doBatch(ctx, tx, j, batch, nil) })
	switch {
	case err == nil || errors.Is(err, errOvertaken) || ctx.Err() != nil:
		return err
	case len(batch) > 1:
		for i := range batch {
			if err := r.apply(ctx, batch[i:i+1]); err != nil {
				return err
			}
		}
		return nil
	}
	what := fmt.Sprint("entry ", batch[0])
	if r.sagas != nil {
		what = fmt.Sprintf("%q", r.sagas.IDs[batch[0]])
	}
	return r.advance(ctx, 1, func(_ context.Context, _ *sqldb.Tx, j *tables.Job) error {
		result := jobOf(*j).Result
		result.Skip(1, envelope.Text(fmt.Sprintf("%s %s: %s", j.Action, what, r.DB.Redact.Error(err)), 1000))
		j.Skipped, j.Problems = result.Skipped, result.Problems
		return nil
	})
}

// advance moves the job on by n entries, in the transaction in which step deals with them.
func (r *runner) advance(ctx context.Context, n int, step func(context.Context, *sqldb.Tx, *tables.Job) error) error {
	var began time.Time
	j, err := r.changeJob(ctx, r.job.ID, func(ctx context.Context, tx *sqldb.Tx, j *tables.Job) error {
		if began = time.Now(); j.State != tables.JobRunning || j.Position() != r.job.Position() {
			return errOvertaken
		}
		if err := step(ctx, tx, j); err != nil {
			return err
		}
		if j.NextAt = j.Now; j.Rate > 0 {
			// Entries that are run singly do not wait for each other, so their pauses add up.
			owed := min(max(0, r.next.Sub(began)).Seconds()+float64(n)/j.Rate, (24 * time.Hour).Seconds())
			j.NextAt = j.Now.Add(time.Duration(owed * float64(time.Second)))
		}
		if j.TakeoverAt = j.NextAt.Add(jobLease); j.Position() == j.Matched {
			j.State, j.EndedAt, j.TakeoverAt = tables.JobFinished, j.Now, j.Now
		}
		return nil
	})
	if err == nil {
		r.see(j, began)
	}
	return err
}

// doBatch deals with entries, or with the instances at these places of the job's list. It records that under the name of the operator who started the job.
func (r *runner) doBatch(ctx context.Context, tx *sqldb.Tx, j *tables.Job, batch []int64, corrected []byte) (err error) {
	a, touched := r.As(j.Actor), make([]base.Touched, len(batch))
	for i := 0; i < len(batch) && err == nil; i++ {
		if list := r.sagas; list != nil {
			touched[i], err = sagas.Ask(ctx, a, tx, list.Saga, string(list.IDs[batch[i]]), &sagas.SagaRequest{Action: sagas.SagaAction(j.Action), Name: list.Name, Seen: list.Seen})
		} else {
			touched[i], err = resolveEntry(ctx, tx, j, batch[i], corrected)
		}
	}
	if err == nil && r.sagas == nil {
		err = tables.Poison.SetJob(ctx, tx, batch, j.ID)
	}
	if err != nil {
		return err
	}
	record := base.Record{Action: j.Action, Target: j.Target, ID: j.AuditID}
	if j.Done += len(batch); corrected != nil {
		record.Action, record.Target = "replay_corrected", fmt.Sprint("entry ", batch[0])
	}
	j.AuditID, err = a.WriteAudit(ctx, tx, record, touched...)
	return err
}

func resolveEntry(ctx context.Context, tx *sqldb.Tx, j *tables.Job, id int64, corrected []byte) (base.Touched, error) {
	switch e, err := poisonstore.Get(ctx, tx.Querier, j.Service, id); {
	case err != nil:
		return base.Touched{}, err
	case j.Action == actionReplay:
		return e.Ref(), poisonstore.Replay(ctx, tx, j.Service, id, corrected)
	case j.Action == actionDiscard:
		return e.Ref(), poisonstore.Discard(ctx, tx, j.Service, id)
	}
	return base.Touched{}, fmt.Errorf("this version does not know the action %q", j.Action)
}

// leave makes a last change to a running job, even though ctx has ended. If that fails, the job is taken over when its lease ends.
func (r *runner) leave(ctx context.Context, change func(*tables.Job)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sqldb.Timeout/3)
	defer cancel()
	j, err := r.changeJob(ctx, r.job.ID, func(_ context.Context, _ *sqldb.Tx, j *tables.Job) error {
		if j.State == tables.JobRunning {
			change(j)
		}
		return nil
	})
	if err == nil {
		r.job = j
	}
}
