package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/timing"
)

// Work is user code in a transaction, between steps of Millrace's own. Only Run and Release are required.
type Work struct {
	// Release gives back the caller's permit to use a connection. It is called as soon as the transaction has ended.
	Release   func()
	Relay     Relay
	Isolation sql.IsolationLevel
	// Limit is how long Run may take. Then the transaction is rolled back, so that code which hangs
	// frees its locks and its connection. If the process is frozen, the server does that. Zero sets no limit.
	Limit time.Duration
	// OnLimit is called after that rollback, while Run is still running. Its context ends when Run returns.
	OnLimit func(context.Context)
	// Before writes what must commit together with Run. If it returns false, Run and Verify are left out.
	Before func(ctx context.Context, tx *Tx) (bool, error)
	// Run finds the transaction with [TxFrom] too. Calling renew starts the limit again.
	Run func(ctx context.Context, tx *sql.Tx, renew func()) error
	// Verify reports whether what Before wrote is still there. After a deadlock MySQL rolls back
	// and carries on in a new transaction, whose commit would succeed.
	Verify func(ctx context.Context, tx *Tx) (bool, error)
}

var (
	// ErrEnded means that user code ended a transaction that Millrace owns.
	ErrEnded = fault.Permanent.Mark(errors.New("the handler committed or rolled back its transaction: return nil or an error, and leave that to Millrace"))
	errLost  = fault.Blip.Mark(errors.New("the database rolled the handler's transaction back, and the handler went on: return every error from tx"))
	// ErrInUse means that user code was still using its transaction when it returned.
	ErrInUse = errors.New("the handler returned while its transaction was in use, so that was rolled back: close all rows and batches, and wait for goroutines that use it")
	// ErrTooLong means that user code ran past [Work.Limit].
	ErrTooLong = errors.New("the handler kept running after its timeout, so its transaction was rolled back: return when the context ends, or raise the timeout")
)

// RunWork runs w. Its error says whose fault it is: see package fault.
func (db *DB) RunWork(ctx context.Context, w Work) error {
	s := settings{isolation: cmp.Or(w.Isolation, sql.LevelReadCommitted), noAutocommit: true}
	if w.Limit > 0 {
		s.maxIdle = w.Limit + 250*time.Millisecond // so that a process which is alive gets there first
		s.maxStatement = s.maxIdle
	}
	tx, err := db.begin(ctx, s, w.Relay, w.Release)
	if err != nil {
		return fault.Outage.Mark(fmt.Errorf("begin a transaction: %w", err))
	}
	defer tx.close()
	step := func(fn func(context.Context, *Tx) (bool, error)) (ok bool, err error) {
		if fn == nil && tx.pending == "" {
			return true, nil
		}
		err = tx.timed(func() (err error) {
			if fn == nil {
				ok, err = true, tx.sendSettings(tx.ctx)
			} else {
				ok, err = fn(tx.ctx, tx)
			}
			return err
		})
		return ok, err
	}
	proceed, err := step(w.Before)
	if err != nil {
		tx.spoilIfReadOnly(err)
		return fault.Outage.Mark(err)
	}
	if proceed {
		if err := tx.runUserCode(ctx, w); err != nil {
			return err
		}
		if intact, err := step(w.Verify); err != nil {
			return tx.afterWork(ctx, err)
		} else if !intact {
			return errLost
		}
	}
	return tx.afterWork(ctx, tx.commit())
}

func (tx *Tx) runUserCode(ctx context.Context, w Work) error {
	limit := cmp.Or(w.Limit, math.MaxInt64/2)
	watch := timing.StartStopwatch(limit, func(ctx context.Context) {
		if tx.abort(); w.OnLimit != nil {
			w.OnLimit(ctx)
		}
	})
	defer watch.Stop()
	std, renew := tx.Std, func() { watch.Extend(limit) }
	err := fault.Recover(func() error {
		if tx.Supervisor != nil {
			return tx.Supervisor(tx.WithOwnTx(ctx, std), std, func(ctx context.Context) error { return w.Run(ctx, std, renew) })
		}
		return w.Run(tx.WithOwnTx(ctx, std), std, renew)
	})
	if tooLong, _ := watch.Stop(); tooLong {
		return ErrTooLong
	}
	if err == nil {
		return nil
	}
	rollback := tx.rollback() // first, because Blame needs a free connection
	if tx.endedByUser(rollback) {
		return fmt.Errorf("%w: %w", ErrEnded, err)
	}
	return tx.Blame(ctx, err, rollback != nil)
}

// Ended reports, with no round trip, whether tx has been committed or rolled back. Package sql has no
// method for this, but Tx.Stmt checks it before anything else.
func Ended(tx *sql.Tx) bool {
	return errors.Is(tx.Stmt(new(sql.Stmt)).Close(), sql.ErrTxDone) //nolint:sqlclosecheck // Close returns the answer
}

// afterWork says whose fault it is when one of Millrace's statements fails after user code.
func (tx *Tx) afterWork(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case tx.endedByUser(err):
		return ErrEnded
	case errors.Is(err, ErrInUse):
		return err
	case IsRejection(err):
		return fmt.Errorf("the database rejected the handler's transaction: %w", err)
	}
	_ = tx.rollback()
	if IsUnwell(err) || !tx.Answers(ctx) {
		return fault.Outage.Mark(fmt.Errorf("commit: %w", err))
	}
	// This may be the handler's fault, if it broke its connection and ignored the error. Then it happens every time.
	return fault.Blip.Mark(fmt.Errorf("commit (does the handler return every error from tx?): %w", err))
}

// Blame says whose fault an error is, for user code that may have used the database. Broken says that its
// connection was lost.
func (db *DB) Blame(ctx context.Context, err error, broken bool) error {
	switch {
	case err == nil || ctx.Err() != nil || fault.Of(err) == fault.Outage:
		return err
	case IsUnwell(err) || !db.Answers(ctx):
		return fault.Outage.Mark(db.Explain(err))
	case fault.Of(err) == fault.Permanent && !broken:
		return err
	case IsConflict(err) || broken && !errors.Is(err, context.DeadlineExceeded):
		return fault.Blip.Mark(err)
	default:
		return err
	}
}
