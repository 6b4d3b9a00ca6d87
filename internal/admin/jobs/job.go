// Package jobs replays and discards poison entries, and makes requests of many saga instances.
package jobs

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// JobState says whether a job still has entries to resolve.
type JobState string

// The states of a job.
const (
	JobRunning  JobState = tables.JobRunning
	JobFinished JobState = tables.JobFinished
	JobStopped  JobState = tables.JobStopped // the entries that it had not reached are still open
)

// Job is a replay or a discard of poison entries, or a request of saga instances. It is a row in the database, so any process can show it, stop it or carry it on.
type Job struct {
	ID int64 `json:"id"`
	// Action is "replay", "discard" or a [sagas.SagaAction].
	Action string `json:"action"`
	// Target is the selection, in words.
	Target string `json:"target"`
	Actor  string `json:"actor"`
	// Rate bounds the messages a second, unless it is 0.
	Rate  float64  `json:"rate"`
	State JobState `json:"state"`
	// Unattended says that the job has entries left, and that no process works on it. See [Admin.RunJobs].
	Unattended bool      `json:"unattended"`
	StartedAt  time.Time `json:"started_at"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	StoppedBy  string    `json:"stopped_by,omitempty"`
	base.Result

	// Handled, FailedAgain, Waiting and Unknown say what has become of the replayed messages, and add up to Done.
	// A message that had never been sent is Handled once the transport has taken it.
	Handled int `json:"handled"`
	// FailedAgain have a new poison entry.
	FailedAgain int `json:"failed_again"`
	// Waiting are in their queue. Retrying is the part of them that has failed since the replay.
	Waiting  int `json:"waiting"`
	Retrying int `json:"retrying"`
	// Paused names what holds up the waiting messages, such as "handler ledger" or "forwarding".
	Paused []string `json:"paused,omitempty"`
	// Unknown have left their queue and no record, for example into another poison sink.
	Unknown int `json:"unknown"`
	// Failures are the first ten new entries. [Admin.Jobs] leaves them out.
	Failures []JobFailure `json:"failures,omitempty"`
}

// JobFailure names the poison entry of a message that failed again.
type JobFailure struct {
	Entry     int64  `json:"entry"`
	MessageID string `json:"message_id"`
	Error     string `json:"error"`
}

// Noun is what the job counts: "message" or "instance".
func (j Job) Noun() string {
	return map[bool]string{false: "message", true: "instance"}[tables.IsSagaRequest(j.Action)]
}

// Final reports whether the job has ended and none of its messages still waits, so that its counts will not change.
func (j Job) Final() bool { return j.State != JobRunning && j.Waiting == 0 }

// Succeeded reports whether every entry was discarded, or was replayed and then handled.
func (j Job) Succeeded() bool {
	return j.Done == j.Matched && (j.Action == actionDiscard || j.Handled == j.Done)
}

// Words returns the counts as text, such as "2 handled, 1 failed again, 0 still waiting".
func (j Job) Words() string {
	words := []string{fmt.Sprint(j.Done, " discarded")}
	if j.Action == actionReplay {
		words = []string{fmt.Sprintf("%d handled, %d failed again, %d still waiting", j.Handled, j.FailedAgain, j.Waiting)}
	} else if j.Action != actionDiscard {
		words = []string{fmt.Sprintf("%d carried out, %d failed, %d still waiting", j.Handled, j.FailedAgain, j.Waiting)}
	}
	if j.Retrying > 0 {
		words[0] += fmt.Sprintf(" (%d after a failed attempt)", j.Retrying)
	}
	add := func(n int, what string) {
		if n > 0 {
			words = append(words, fmt.Sprint(n, " ", what))
		}
	}
	add(j.Unknown, "left no record")
	add(j.Skipped, "skipped")
	add(j.Matched-j.Done-j.Skipped, "not reached")
	for _, what := range j.Paused {
		words = append(words, what+" is paused")
	}
	return strings.Join(words, ", ")
}

func jobOf(row tables.Job) Job {
	return Job{
		ID: row.ID, Action: row.Action, Target: row.Target, Actor: row.Actor, Rate: row.Rate, State: JobState(row.State),
		Unattended: row.State == tables.JobRunning && row.Now.Sub(row.TakeoverAt) > 2*jobPoll,
		StartedAt:  row.StartedAt, EndedAt: row.EndedAt, StoppedBy: row.StoppedBy,
		Result: base.Result{Matched: row.Matched, Done: row.Done, Skipped: row.Skipped, Problems: row.Problems},
	}
}

// Job returns one job, with what has become of its messages so far.
func (a Admin) Job(ctx context.Context, id int64) (Job, error) {
	row, err := tables.Jobs.Get(ctx, a.DB.Pool(), a.Config.Service, id)
	if err != nil {
		return Job{}, a.nameMissingJob(id, err)
	}
	j, err := a.withFates(ctx, row)
	if err != nil || j.FailedAgain == 0 {
		return j, err
	}
	entries, err := tables.Poison.Replacements(ctx, a.DB.Pool(), id, 10)
	j.Failures = base.Convert(entries, func(e tables.Entry) JobFailure { return JobFailure{e.ID, e.MessageID, a.ShowError(e.Error)} })
	return j, err
}

// Jobs returns up to limit jobs (default 100), newest first. For the next page pass the last one's id as before, and 0 for the first.
func (a Admin) Jobs(ctx context.Context, before int64, limit int) ([]Job, error) {
	rows, err := tables.Jobs.List(ctx, a.DB.Pool(), a.Config.Service, base.PageStart(before), base.PageSize(limit))
	jobs := make([]Job, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		jobs[i], err = a.withFates(ctx, rows[i])
	}
	return jobs, err
}

func (a Admin) withFates(ctx context.Context, row tables.Job) (Job, error) {
	j := jobOf(row)
	j.Target = a.ShowTarget(j.Target)
	if row.Action == actionDiscard {
		return j, nil
	}
	if row.Fates == nil {
		fates, err := tables.Poison.Fates(ctx, a.DB.Pool(), row)
		if err != nil {
			return j, fmt.Errorf("count the outcome of job %d: %w", row.ID, err)
		}
		row.Fates = &fates
	}
	j.Handled, j.FailedAgain, j.Waiting, j.Retrying = row.Fates.Handled, row.Fates.FailedAgain, row.Fates.Waiting, row.Fates.Retrying
	j.Unknown = row.Fates.Unknown
	// A batch may have committed since the row was read, and entries expire a little before their job.
	counted := j.Handled + j.FailedAgain + j.Waiting + j.Unknown
	j.Done, j.Unknown = max(j.Done, counted), j.Unknown+max(0, j.Done-counted)
	if j.Waiting == 0 {
		return j, nil
	}
	paused, err := tables.Pauses.All(ctx, a.DB.Pool())
	if err != nil || len(paused) == 0 {
		return j, err
	}
	handlers, err := tables.Poison.HandlersOf(ctx, a.DB.Pool(), row)
	for _, handler := range handlers {
		if handler == "" && slices.Contains(paused, tables.OutboxQueue(row.Service)) {
			j.Paused = append(j.Paused, "forwarding")
		} else if slices.Contains(paused, tables.HandlerQueue(row.Service, handler)) {
			j.Paused = append(j.Paused, "handler "+handler)
		}
	}
	return j, err
}

// StopJob ends a running job. What it has done stays done, and the other entries stay open. A job that has ended is [ErrRefused].
func (a Admin) StopJob(ctx context.Context, id int64) error {
	_, err := a.changeJob(ctx, id, func(ctx context.Context, tx *sqldb.Tx, j *tables.Job) error {
		if j.State != tables.JobRunning {
			return base.Refuse("job %d has %s already", id, j.State)
		}
		a.markStopped(j)
		_, err := a.WriteAudit(ctx, tx, base.Record{Action: "stop_job", Target: fmt.Sprint("job ", id)})
		return err
	})
	return err
}

func (a Admin) markStopped(j *tables.Job) {
	j.State, j.StoppedBy, j.EndedAt, j.TakeoverAt = tables.JobStopped, a.Actor, j.Now, j.Now
}

// changeJob locks a job, and stores and returns what change has made of it.
func (a Admin) changeJob(ctx context.Context, id int64, change func(context.Context, *sqldb.Tx, *tables.Job) error) (j tables.Job, err error) {
	err = a.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if j, err = tables.Jobs.Lock(ctx, tx, a.Config.Service, id); err != nil {
			return a.nameMissingJob(id, err)
		}
		if err := change(ctx, tx, &j); err != nil {
			return err
		}
		return tables.Jobs.Update(ctx, tx, j)
	})
	return j, err
}

func (a Admin) nameMissingJob(id int64, err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return base.NotFound("service %s has no job %d: it may have expired", a.Config.Service, id)
	}
	return err
}
