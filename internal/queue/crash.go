package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/sqldb"
)

const maxCrashes = 3

// ErrCrashed marks a message that keeps killing its process.
var ErrCrashed = errors.New("the process died while it ran this message alone")

// Run calls user code so that the message that kills a process can be told from those that were
// merely there. A row whose holder died is a suspect, and runs with nothing beside it. Only a lone
// run that never reports back is a crash.
//
// If Run returns an error, fn did not run: ctx has ended, or the error matches [ErrCrashed].
func Run(ctx context.Context, db *sqldb.DB, fn func()) error {
	d := From(ctx)
	alone := d != nil && d.suspect
	if alone && d.crashes >= maxCrashes {
		return fmt.Errorf("%w, %d times", ErrCrashed, d.crashes)
	}
	leave, err := db.Enter(ctx, alone)
	if err != nil {
		return err
	}
	defer leave()
	if !alone {
		fn()
		return nil
	}

	// Count the crash now, and take it back if we live. Earlier crashes stand and the row stays a
	// suspect, because it may be the next attempt that kills.
	if err = db.Persist(ctx, "start a lone run", d.setCrashes(d.crashes+1)); err == nil {
		fn()
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), sqldb.Timeout/3)
	defer cancel()
	if db.Tx(last, d.setCrashes(d.crashes)) != nil {
		_ = db.Persist(ctx, "end a lone run", d.setCrashes(d.crashes))
	}
	return err
}

func (d *Delivery) setCrashes(n int) func(context.Context, *sqldb.Tx) error {
	return func(ctx context.Context, tx *sqldb.Tx) error {
		return tx.Do(ctx, sqldb.Q("UPDATE millrace_queue SET crashes = $3 WHERE id = $1 AND lease = $2", d.ID, d.consumer.token, n))
	}
}
