package admin

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

const (
	actionReplay  = "replay"
	actionDiscard = "discard"
)

// Replay gives each selected message back to the handler that failed it, or to the outbox, oldest
// first. One that fails again gets a new entry, which this call leaves alone.
//
// It runs as a [Job], and returns when the last message is back in its queue. If ctx ends, the job is stopped.
// If this process dies or loses the database, another carries the job on.
func (a *Admin) Replay(ctx context.Context, s Selection, b Bulk) (Result, error) {
	return a.resolve(ctx, actionReplay, s, b)
}

// Discard gives up on the selected messages and frees their keys. The entries stay readable until they expire.
// It runs as a [Job], as [Admin.Replay] does.
func (a *Admin) Discard(ctx context.Context, s Selection, b Bulk) (Result, error) {
	return a.resolve(ctx, actionDiscard, s, b)
}

// StartReplay stores the [Job] of a replay, and leaves the work to [Admin.RunJob] or [Admin.RunJobs].
// A rate of 0 is no bound. If no selected entry is open, the error is [ErrRefused].
func (a *Admin) StartReplay(ctx context.Context, s Selection, rate float64) (Job, error) {
	return a.start(ctx, actionReplay, s, rate)
}

// StartDiscard is [Admin.StartReplay] for a discard.
func (a *Admin) StartDiscard(ctx context.Context, s Selection, rate float64) (Job, error) {
	return a.start(ctx, actionDiscard, s, rate)
}

func (a *Admin) start(ctx context.Context, action string, s Selection, rate float64) (Job, error) {
	entries, dry, err := a.choose(ctx, action, s, Bulk{Rate: rate})
	if err != nil {
		return Job{}, err
	}
	if dry.Matched == dry.Skipped {
		return Job{}, refuse("%s", strings.Join(append([]string{"already done: no selected entry is open"}, dry.Problems...), "\n"))
	}
	j, err := a.addJob(ctx, action, s, rate, entries, 0)
	return jobOf(j), err
}

func (a *Admin) resolve(ctx context.Context, action string, s Selection, b Bulk) (Result, error) {
	entries, dry, err := a.choose(ctx, action, s, b)
	if err != nil || b.DryRun || len(entries) == 0 {
		return dry, err
	}
	j, err := a.addJob(ctx, action, s, b.Rate, entries, jobLease)
	if err != nil {
		return Result{Matched: dry.Matched, Through: dry.Through}, err
	}
	r := &runner{Admin: a}
	result := func() Result {
		result := jobOf(r.job).Result
		result.Through = dry.Through
		result.leaveOutConflicts(dry.Matched - len(entries))
		return result
	}
	if r.see(j, time.Now()); b.Progress != nil {
		r.progress = func() { b.Progress(result()) }
	}
	if b.Started != nil {
		b.Started(j.ID)
	}
	switch err = r.run(ctx); {
	case err != nil && ctx.Err() != nil:
		r.leave(ctx, a.markStopped)
	case err != nil:
		err = fmt.Errorf("job %d is left for a running instance or console to carry on: %w", j.ID, err)
	case r.job.State == tables.JobStopped:
		err = refuse("%s has stopped job %d", r.job.StoppedBy, j.ID)
	}
	if r.job.Done > 0 && a.changed != nil {
		a.changed.Store(true)
	}
	return result(), err
}

// choose returns the ids of the selected entries, and the result of a dry run.
func (a *Admin) choose(ctx context.Context, action string, s Selection, b Bulk) (entries []int64, dry Result, err error) {
	if s.String() == everything && !s.All {
		return nil, dry, refuse("nothing is selected: name entries, give a filter, or ask for all")
	}
	if err := b.check(); err != nil {
		return nil, dry, err
	}
	s.State, s.AnyState = poison.Open, false
	conflicts := 0
	for e, err := range a.selected(ctx, s) {
		if err != nil {
			return nil, Result{}, err
		}
		if action == actionDiscard && e.Reason == poison.Unresolved && e.State == poison.Open && s.Reason != poison.Unresolved {
			return nil, Result{}, refuse("entry %d is the prepared message %q, and to discard it would roll it back: "+
				"find out whether its work was done, and commit it or roll it back", e.ID, e.MessageID)
		}
		if action == actionReplay && e.Reason == poison.Conflict && len(s.IDs) == 0 && s.Reason == "" && s.Group == "" {
			conflicts++
			continue
		}
		if entries, dry.Matched, dry.Through = append(entries, e.ID), dry.Matched+1, e.ID; e.State != poison.Open {
			dry.skip(1, fmt.Sprintf("entry %d was %s", e.ID, e.State))
		}
	}
	dry.leaveOutConflicts(conflicts)
	return entries, dry, nil
}

// leaveOutConflicts counts entries that a wide replay must not take, because each may be a second copy of a payment.
func (r *Result) leaveOutConflicts(n int) {
	if r.Matched += n; n > 0 {
		r.skip(n, fmt.Sprintf("%s with the id of one that is done: to handle such a message as well, replay it by its number, or select the reason conflict", counted(int64(n), "message")))
	}
}

func (a *Admin) addJob(ctx context.Context, action string, s Selection, rate float64, entries []int64, reserved time.Duration) (j tables.Job, err error) {
	if math.IsInf(rate, 1) {
		rate = 0
	}
	err = a.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		id, err := tables.Jobs.Insert(ctx, tx, tables.Job{Service: a.cfg.Service, Action: action, Actor: a.actor, Target: s.String(), Rate: rate}, entries, reserved)
		if err == nil {
			j, err = tables.Jobs.Get(ctx, tx.Querier, a.cfg.Service, id)
		}
		return err
	})
	return j, err
}
