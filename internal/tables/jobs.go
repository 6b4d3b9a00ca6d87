package tables

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Jobs says when each periodic job is next due, so that only one instance runs it.
var Jobs jobs

type jobs struct{}

// Start reports whether the job is due and this caller is the one to run it. If so, it is next due after interval.
func (t jobs) Start(ctx context.Context, db *sqldb.DB, job string, interval time.Duration) (ours bool, err error) {
	if err := db.SyncClock(ctx); err != nil { // every running instance comes here at least once a minute
		return false, err
	}
	err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if service, ok := strings.CutPrefix(job, cleanJob); ok {
			ours, err = t.startClean(ctx, tx, service, interval)
		} else {
			ours, err = t.start(ctx, tx, job, interval)
		}
		return err
	})
	return ours && err == nil, err
}

func (jobs) start(ctx context.Context, tx *sqldb.Tx, job string, interval time.Duration) (bool, error) {
	ours, err := changed(tx.Exec(ctx, sqldb.Q("UPDATE millrace_turns SET next_at = {now} + $2 WHERE chore = $1 AND next_at <= {now}", job, interval.Microseconds())))
	if err != nil || ours {
		return ours, err
	}
	return changed(tx.Exec(ctx, sqldb.Q(tx.InsertNew("millrace_turns (chore, next_at) VALUES ($1, {now} + $2)"), job, interval.Microseconds())))
}

// End makes the job due after a pause, in place of the interval that it was started with.
func (jobs) End(ctx context.Context, db *sqldb.DB, job string, pause time.Duration) error {
	return db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return tx.Do(ctx, sqldb.Q("UPDATE millrace_turns SET next_at = {now} + $2 WHERE chore = $1", job, pause.Microseconds()))
	})
}

// Progress returns the time that [jobs.SetProgress] stored under the name, or the zero time.
func (jobs) Progress(ctx context.Context, s sqldb.Querier, name string) (at time.Time, err error) {
	if err = s.Get(ctx, sqldb.Q("SELECT next_at FROM millrace_turns WHERE chore = $1", name), micros{&at}); errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return at, err
}

// SetProgress stores how far a job has come, under a name that is no job's.
func (jobs) SetProgress(ctx context.Context, s sqldb.Querier, name string, at time.Time) error {
	return s.Do(ctx,
		sqldb.Q(s.InsertNew("millrace_turns (chore, next_at) VALUES ($1, $2)"), name, at.UnixMicro()),
		sqldb.Q("UPDATE millrace_turns SET next_at = $2 WHERE chore = $1", name, at.UnixMicro()))
}
