package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const (
	// One expired lease means nothing: a process that dies holds many rows.
	suspectAfterExpiries = 2
	maxCrashes           = 3
	// A suspect waits in memory for another suspect only if that one has run for less than this.
	suspectPatience = 50 * time.Millisecond
)

var (
	// ErrCrashed means that a message keeps killing its process.
	ErrCrashed = errors.New("the process died while it ran this message")

	errSuspectRunning = fault.SuspectRunning.Mark(errors.New("the message may have killed a process, and another such message is running"))
)

// StoredError rebuilds an error from its stored text. It matches [ErrCrashed] if the original did.
func StoredError(text string) error {
	if rest, crashed := strings.CutPrefix(text, ErrCrashed.Error()); crashed {
		return fmt.Errorf("%w%s", ErrCrashed, rest)
	}
	return errors.New(text)
}

func isSuspect(row tables.DueRow) bool {
	if row.Expired {
		row.Expiries++
	}
	return row.Expiries >= suspectAfterExpiries || row.Crashes > 0
}

// Run calls user code in a way that finds the message which kills a process. A row whose lease has
// expired twice is a suspect. Suspects run one at a time in a process, beside ordinary work, and
// a death during that run counts against the suspect.
//
// If the error matches [ErrCrashed], fn did not run and never will.
func Run(ctx context.Context, fn func() error) error {
	d := From(ctx)
	if d == nil || !d.suspect || d.endSuspectRun.Load() != nil { // the last is a nested call
		return fn()
	}
	if d.crashes >= maxCrashes {
		return fault.Permanent.Mark(fmt.Errorf("%w, %d times", ErrCrashed, d.crashes))
	}
	db := d.consumer.db
	unlock, ok := db.Suspects.TryLock(suspectPatience)
	if !ok {
		return errSuspectRunning
	}
	defer unlock()
	d.endSuspectRun.Store(&unlock)

	// Count the crash now, and take it back if the process lives. The row stays a suspect, because
	// it may be the next try that kills.
	counted := false
	err := fault.Outage.Mark(db.Persist(ctx, "start a suspect's run", func(ctx context.Context, tx *sqldb.Tx) error {
		changed, err := tables.Queue.SetCrashes(ctx, tx, d.ID, d.consumer.token, d.crashes+1)
		counted = counted || changed
		return err
	}))
	lives := err != nil
	defer func() {
		if !lives && !d.exiting.Load() { // see [Recover]
			return
		}
		// This does not check the lease: a process that was frozen or cut off has lost its lease, but did not crash.
		takeBack := func(ctx context.Context, tx *sqldb.Tx) error {
			return tables.Queue.TakeBackCrash(ctx, tx, d.ID)
		}
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), sqldb.Timeout/3)
		defer cancel()
		if counted && db.Tx(last, takeBack) != nil {
			_ = db.Persist(ctx, "end a suspect's run", takeBack)
		}
		d.endSuspectRun.Store(nil)
	}()
	if err != nil {
		return err
	}
	err = fn()
	lives = true
	return err
}
