package jobs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/admin/messages"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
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
func (a Admin) Replay(ctx context.Context, s entries.Selection, b base.Bulk) (base.Result, error) {
	return a.resolve(ctx, actionReplay, s, b)
}

// Discard gives up on the selected messages and frees their keys. The entries stay readable until they expire.
// It runs as a [Job], as [Admin.Replay] does.
func (a Admin) Discard(ctx context.Context, s entries.Selection, b base.Bulk) (base.Result, error) {
	return a.resolve(ctx, actionDiscard, s, b)
}

// ReplayCorrected is [Admin.Replay] of one entry, with a [base.Bulk.Correction].
func (a Admin) ReplayCorrected(ctx context.Context, id int64, payload []byte) error {
	_, err := a.Replay(ctx, entries.Selection{IDs: []int64{id}}, base.Bulk{Correction: append([]byte{}, payload...)})
	return err
}

func (a Admin) resolve(ctx context.Context, action string, s entries.Selection, b base.Bulk) (base.Result, error) {
	c, err := a.choose(ctx, action, s, b)
	ids, dry := c.ids, c.Result
	if err == nil && b.Correction != nil {
		if action != actionReplay || len(s.IDs) != 1 {
			return dry, base.Refuse("a correction is for the replay of one entry: name it by its number")
		}
		if dry.Skipped > 0 {
			return dry, base.Refuse("%w: %s", poison.ErrResolved, dry.Problems[0])
		}
		b.Correction, err = entries.Correction(ctx, a.Scope, s.IDs[0], b.Correction)
	}
	switch {
	case err == nil && b.DryRun && action == actionDiscard && len(ids) > 0:
		dry.Note, err = a.whoGivesUp(ctx, c)
		return dry, err
	case err != nil || b.DryRun:
		return dry, err
	case dry.Matched == dry.Skipped && b.Detach && dry.Matched > len(ids):
		return dry, base.Refuse("no job was started: %s", strings.Join(dry.Problems, "\n"))
	case dry.Matched == dry.Skipped && b.Detach:
		return dry, base.Refuse("%w: %s", base.ErrAlreadyDone, strings.Join(append([]string{"no selected entry is open"}, dry.Problems...), "\n"))
	case len(ids) == 0:
		return dry, nil
	}
	return a.work(ctx, tables.Job{Action: action, Target: entries.Target(s, c.oldest[0])}, b, ids, dry)
}

// AskSagas makes the request of each instance of one saga that matches the filter, and that the request fits. If there is none, it is [ErrRefused].
// It runs as a [Job], as [Admin.Replay] does. To reach only what a dry run saw, set the request's Seen to its Through, which is in Unix microseconds.
func (a Admin) AskSagas(ctx context.Context, f sagas.SagaFilter, r sagas.SagaRequest, b base.Bulk) (base.Result, error) {
	list, dry, err := sagas.Choose(ctx, a.Scope, f, r)
	if err = cmp.Or(b.Check(), err); err != nil || b.DryRun {
		return dry, err
	}
	b.Correction = nil
	return a.work(ctx, tables.Job{Action: string(r.Action), Target: fmt.Sprintf("saga %s: %s (%s)", list.Saga, r, dry.Note), Sagas: &list}, b, nil, dry)
}

// work stores a job, and runs it unless it is detached.
func (a Admin) work(ctx context.Context, j tables.Job, b base.Bulk, ids []int64, dry base.Result) (base.Result, error) {
	j, err := a.addJob(ctx, j, b, ids)
	if err != nil {
		return base.Result{Matched: dry.Matched, Through: dry.Through}, err
	}
	r := &runner{Admin: a}
	result := func() base.Result {
		result := jobOf(r.job).Result
		result.Through = dry.Through
		leaveOutConflicts(&result, dry.Matched-j.Matched)
		return result
	}
	if r.see(j, time.Now()); b.Progress != nil {
		r.progress = func() { b.Progress(result()) }
	}
	if b.Started != nil {
		b.Started(j.ID)
	}
	if b.Detach {
		return result(), nil
	}
	switch err = r.run(ctx); {
	case err != nil && ctx.Err() != nil:
		r.leave(ctx, a.markStopped)
	case err != nil:
		err = fmt.Errorf("job %d is left for a running instance or console to carry on: %w", j.ID, err)
	case r.job.State == tables.JobStopped:
		err = base.Refuse("%s has stopped job %d", r.job.StoppedBy, j.ID)
	}
	if r.job.Done > 0 {
		a.NoteChange()
	}
	return result(), err
}

// A choice is the selected entries, with the result of a dry run.
type choice struct {
	base.Result
	ids []int64 // ascending
	// oldest are the first hundred, and of counts them all by handler.
	oldest []poison.Entry
	of     map[string]int64
}

func (a Admin) choose(ctx context.Context, action string, s entries.Selection, b base.Bulk) (c choice, err error) {
	if s.String() == base.Everything && !s.All {
		return c, base.Refuse("nothing is selected: name entries, give a filter, or ask for all")
	}
	if err := b.Check(); err != nil {
		return c, err
	}
	s.State, s.AnyState, c.of = poison.Open, false, map[string]int64{}
	conflicts := 0
	for e, err := range entries.Selected(ctx, a.Scope, s) {
		if err != nil {
			return choice{}, err
		}
		if action == actionDiscard && e.Reason == poison.Unresolved && e.State == poison.Open && s.Reason != poison.Unresolved {
			return choice{}, base.Refuse("entry %d is the prepared message %q, and to discard it would roll it back: "+
				"find out whether its work was done, and commit it or roll it back", e.ID, e.MessageID)
		}
		if action == actionDiscard && e.State == poison.Open && e.Topic == envelope.SagaTopic(a.Config.Service, e.Handler) {
			if err := poisonstore.CheckDiscard(ctx, a.DB.Pool(), a.Config.Service, e.ID); err != nil {
				return choice{}, base.Classify(err)
			}
		}
		if action == actionReplay && e.Reason == poison.Conflict && len(s.IDs) == 0 && s.Reason == "" && s.Group == "" {
			conflicts++
			continue
		}
		if c.ids, c.Matched, c.Through = append(c.ids, e.ID), c.Matched+1, e.ID; len(c.oldest) < 100 {
			c.oldest = append(c.oldest, e)
		}
		if e.State == poison.Open {
			c.of[e.Handler]++
		} else {
			c.Skip(1, fmt.Sprintf("entry %d was %s", e.ID, e.State))
		}
	}
	leaveOutConflicts(&c.Result, conflicts)
	return c, nil
}

// whoGivesUp words a discard. An entry belongs to one handler, so its message can still take effect at another.
func (a Admin) whoGivesUp(ctx context.Context, c choice) (string, error) {
	var says []string
	for _, handler := range slices.Sorted(maps.Keys(c.of)) {
		if n := base.Counted(c.of[handler], "message"); handler == "" {
			says = append(says, "The outbox gives up "+n+", which no handler will get.")
		} else {
			says = append(says, "Handler "+handler+" gives up "+n+".")
		}
	}
	others, err := messages.AtOtherHandlers(ctx, a.Scope, c.oldest, func(e poison.Entry) bool { _, chosen := slices.BinarySearch(c.ids, e.ID); return chosen })
	if len(c.ids) > len(c.oldest) {
		says = append(says, "Other handlers are not affected.")
		others = base.Convert(others, func(s string) string { return strings.TrimSuffix(s, ".") + ", of the oldest 100." })
	}
	return strings.Join(append(says, others...), " "), err
}

// leaveOutConflicts counts entries that a wide replay must not take, because each may be a second copy of a payment.
func leaveOutConflicts(r *base.Result, n int) {
	if r.Matched += n; n > 0 {
		r.Skip(n, fmt.Sprintf("%s with the id of one that is done: to handle such a message as well, replay it by its number, or select the reason conflict", base.Counted(int64(n), "message")))
	}
}

// addJob stores a job. One with a correction also runs here, because a process that took it over would lack the payload.
func (a Admin) addJob(ctx context.Context, job tables.Job, b base.Bulk, ids []int64) (j tables.Job, err error) {
	reserved := jobLease
	if b.Detach {
		reserved = 0
	}
	if math.IsInf(b.Rate, 1) {
		b.Rate = 0
	}
	job.Service, job.Actor, job.Rate = a.Config.Service, a.Actor, b.Rate
	err = a.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		id, err := tables.Jobs.Insert(ctx, tx, job, ids, reserved)
		if err == nil {
			j, err = tables.Jobs.Get(ctx, tx.Querier, a.Config.Service, id)
		}
		if err != nil || b.Correction == nil {
			return err
		}
		if err := (&runner{Admin: a}).doBatch(ctx, tx, &j, ids, b.Correction); err != nil {
			return err
		}
		j.State, j.EndedAt, j.TakeoverAt = tables.JobFinished, j.Now, j.Now
		return tables.Jobs.Update(ctx, tx, j)
	})
	return j, base.Classify(err)
}
