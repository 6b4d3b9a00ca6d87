package tables

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Jobs holds the replays and discards that operators have started, and how far each has come.
var Jobs jobs

type jobs struct{}

// The states of a job.
const (
	JobRunning  = "running"
	JobFinished = "finished"
	JobStopped  = "stopped"
)

// Job is a row of [Jobs], without its list of entries.
type Job struct {
	ID                             int64
	Service, Action, Actor, Target string
	State, StoppedBy               string
	Rate                           float64
	Matched, Done, Skipped         int
	Problems                       []string
	// AuditID is 0 until the job has changed something.
	AuditID int64
	// NextAt is the earliest time for the next batch. From TakeoverAt on, any process may take the job.
	// That is zero once nothing is left to do or to count.
	StartedAt, NextAt, TakeoverAt, EndedAt time.Time
	// Fates is nil until they are final.
	Fates *Fates
	// Sagas makes [jobs.Insert] store a job on saga instances.
	Sagas *SagaList
	// Now is when the row was read.
	Now time.Time
}

// Position is how many of its entries the job has dealt with.
func (j Job) Position() int { return j.Done + j.Skipped }

// Insert adds a running job for the entries, whose ids must ascend. Other processes leave it alone for the given time.
func (jobs) Insert(ctx context.Context, tx *sqldb.Tx, j Job, entries []int64, reserved time.Duration) (int64, error) {
	var list []byte // the differences between the ids, as varints: a stored format
	var last int64
	for _, id := range entries {
		list, last = binary.AppendVarint(list, id-last), id
	}
	if j.Matched = len(entries); j.Sagas != nil {
		list, _ = json.Marshal(j.Sagas) // names, bytes and a time
		if j.Matched = len(j.Sagas.IDs); len(list) > PieceSize {
			if err := tx.CheckPayload(ctx, len(list)); err != nil {
				return 0, fmt.Errorf("store the list of %d instances: %w", j.Matched, err)
			}
		}
	}
	return tx.Insert(ctx, sqldb.Q("INSERT INTO millrace_jobs (service, action, actor, target, state, rate, matched, entries, created_at, next_at, takeover_at) "+
		"VALUES ($1, $2, $3, $4, '"+JobRunning+"', $5, $6, $7, {now}, {now}, {now} + $8)",
		j.Service, j.Action, []byte(envelope.Text(j.Actor, 200)), []byte(envelope.Text(j.Target, 1000)), j.Rate, j.Matched, list, reserved.Microseconds()))
}

// Entries returns the ids that [jobs.Insert] stored. For a job on saga instances they are the places in its list.
func (jobs) Entries(ctx context.Context, s sqldb.Querier, j Job) (_ []int64, sagas *SagaList, _ error) {
	var list []byte
	if err := s.Get(ctx, sqldb.Q("SELECT entries FROM millrace_jobs WHERE id = $1", j.ID), &list); err != nil {
		return nil, nil, err
	}
	entries := make([]int64, j.Matched)
	damaged := fmt.Errorf("the list of entries of job %d is damaged: stop the job, and start another", j.ID)
	if IsSagaRequest(j.Action) {
		if sagas = new(SagaList); json.Unmarshal(list, sagas) != nil || len(sagas.IDs) != j.Matched {
			return nil, nil, damaged
		}
		for i := range entries {
			entries[i] = int64(i)
		}
		return entries, sagas, nil
	}
	var last int64
	for i := range entries {
		step, n := binary.Varint(list)
		if n <= 0 {
			return nil, nil, damaged
		}
		last, list = last+step, list[n:]
		entries[i] = last
	}
	return entries, nil, nil
}

// Get returns one of the service's jobs, or [sql.ErrNoRows].
func (t jobs) Get(ctx context.Context, s sqldb.Querier, service string, id int64) (Job, error) {
	return only(t.read(ctx, s, "id = $1 AND service = $2", id, service))
}

// Lock is [jobs.Get], and locks the job.
func (t jobs) Lock(ctx context.Context, tx *sqldb.Tx, service string, id int64) (Job, error) {
	return only(t.read(ctx, tx.Querier, "id = $1 AND service = $2 {lock}", id, service))
}

// List returns up to limit of the service's jobs whose id is below before, newest first.
func (t jobs) List(ctx context.Context, s sqldb.Querier, service string, before int64, limit int) ([]Job, error) {
	return t.read(ctx, s, "service = $1 AND id < $2 ORDER BY id DESC LIMIT $3", service, before, limit)
}

// Running returns the service's jobs that have poison entries left.
func (t jobs) Running(ctx context.Context, s sqldb.Querier, service string) ([]Job, error) {
	running, err := t.read(ctx, s, "service = $1 AND takeover_at IS NOT NULL AND state = $2 ORDER BY id", service, JobRunning)
	return slices.DeleteFunc(running, func(j Job) bool { return IsSagaRequest(j.Action) }), err
}

// Unattended returns the service's jobs that a process may take.
func (t jobs) Unattended(ctx context.Context, s sqldb.Querier, service string) ([]Job, error) {
	return t.read(ctx, s, "service = $1 AND takeover_at <= {now} ORDER BY takeover_at LIMIT 100", service)
}

func (jobs) read(ctx context.Context, s sqldb.Querier, where string, args ...any) ([]Job, error) {
	q := sqldb.Q("SELECT id, service, action, actor, target, state, COALESCE(stopped_by, ''), rate, matched, done, skipped, audit_id, "+
		"created_at, next_at, takeover_at, ended_at, {now}, COALESCE(problems, 'null'), COALESCE(fates, 'null') FROM millrace_jobs WHERE "+where, args...)
	return collect(ctx, s, q, func(rows *sql.Rows, j *Job) error {
		var problems, fates []byte
		err := rows.Scan(&j.ID, &j.Service, &j.Action, &j.Actor, &j.Target, &j.State, &j.StoppedBy, &j.Rate, &j.Matched, &j.Done, &j.Skipped, &j.AuditID,
			micros{&j.StartedAt}, micros{&j.NextAt}, micros{&j.TakeoverAt}, micros{&j.EndedAt}, micros{&j.Now}, &problems, &fates)
		// Damage here must not hide the job. Fates that cannot be read are counted again.
		if _ = json.Unmarshal(problems, &j.Problems); json.Unmarshal(fates, &j.Fates) != nil {
			j.Fates = nil
		}
		return err
	})
}

// Update stores what can change in a job that the transaction has locked.
func (jobs) Update(ctx context.Context, tx *sqldb.Tx, j Job) error {
	problems, _ := json.Marshal(j.Problems) // strings and integers cannot fail
	fates, _ := json.Marshal(j.Fates)
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_jobs SET state = $2, stopped_by = $3, done = $4, skipped = $5, audit_id = $6, "+
		"next_at = $7, takeover_at = $8, ended_at = $9, problems = $10, fates = $11 WHERE id = $1",
		j.ID, j.State, sqldb.BytesOrNull(envelope.Text(j.StoppedBy, 200)), j.Done, j.Skipped, j.AuditID,
		j.NextAt.UnixMicro(), microsOrNull(j.TakeoverAt), microsOrNull(j.EndedAt), problems, fates))
}

// Expire deletes the service's jobs that ended longer than keep ago.
func (jobs) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_jobs", "ended_at", service, keep)
}
