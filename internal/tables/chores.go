package tables

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Chores says when each chore is next due, so that only one instance runs it.
var Chores chores

type chores struct{}

// Start reports whether the chore is due and this caller is the one to run it. If so, it is next due after interval.
func (chores) Start(ctx context.Context, db *sqldb.DB, chore string, interval time.Duration) (ours bool, err error) {
	if err := db.SyncClock(ctx); err != nil { // every running instance comes here at least once a minute
		return false, err
	}
	err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		ours, err = changed(tx.Exec(ctx, sqldb.Q("UPDATE millrace_turns SET next_at = {now} + $2 WHERE name = $1 AND next_at <= {now}", chore, interval.Microseconds())))
		if err == nil && !ours {
			ours, err = changed(tx.Exec(ctx, sqldb.Q(tx.InsertNew("millrace_turns (name, next_at) VALUES ($1, {now} + $2)"), chore, interval.Microseconds())))
		}
		return err
	})
	return ours && err == nil, err
}

// End makes the chore due after a pause, in place of the interval that it was started with.
func (chores) End(ctx context.Context, db *sqldb.DB, chore string, pause time.Duration) error {
	return db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return tx.Do(ctx, sqldb.Q("UPDATE millrace_turns SET next_at = {now} + $2 WHERE name = $1", chore, pause.Microseconds()))
	})
}
