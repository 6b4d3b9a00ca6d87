package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/fault"
)

// Work is user code in a transaction, between steps of Millrace's own. Only Run is required.
type Work struct {
	Isolation sql.IsolationLevel
	// Shared says that Run does the work of several messages, which one's mistake must not let commit apart.
	Shared bool
	// Before writes what must commit together with Run. If it returns false, Run and Verify are left out.
	Before func(ctx context.Context, tx *Tx) (bool, error)
	// Run finds the transaction with [TxFrom] too.
	Run func(ctx context.Context, tx *sql.Tx) error
	// Verify reports whether what Before wrote is still there. After a deadlock MySQL rolls back
	// and carries on in autocommit, and the commit succeeds.
	Verify func(ctx context.Context, tx *Tx) (bool, error)
}

var (
	// ErrEnded means that user code ended a transaction that Millrace owns.
	ErrEnded = fault.Permanent.Mark(errors.New("the handler committed or rolled back its transaction: return nil or an error, and leave that to Millrace"))
	errLost  = fault.Blip.Mark(errors.New("the database rolled the handler's transaction back, and the handler went on: return every error from tx"))
)

// RunWork runs w when a worker's turn comes. Its error says whose fault it is: see package fault.
func (db *DB) RunWork(ctx context.Context, w Work) error {
	tx, err := db.begin(ctx, &w)
	if err != nil {
		return fault.Outage.Mark(fmt.Errorf("begin a transaction: %w", err))
	}
	defer tx.close()
	step := func(fn func(context.Context, *Tx) (bool, error)) (bool, error) {
		if fn == nil {
			return true, nil
		}
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		return fn(ctx, tx)
	}

	proceed, err := step(w.Before)
	if err != nil {
		return fault.Outage.Mark(err)
	}
	if proceed {
		if err := fault.Recover(func() error { return w.Run(WithTx(ctx, tx.Std), tx.Std) }); err != nil {
			rollback := tx.rollback() // first, to free the connection for the question
			if errors.Is(rollback, sql.ErrTxDone) && ctx.Err() == nil {
				return fmt.Errorf("%w: %w", ErrEnded, err)
			}
			return db.Blame(ctx, err, rollback != nil)
		}
		if intact, err := step(w.Verify); err != nil {
			return tx.afterWork(ctx, err)
		} else if !intact {
			return errLost
		}
	}
	return tx.afterWork(ctx, tx.commit())
}

// Ended reports, with no round trip, whether tx has been committed or rolled back. Package sql has no
// such question, but checks that first when it is handed a statement.
func Ended(tx *sql.Tx) bool {
	return errors.Is(tx.Stmt(new(sql.Stmt)).Close(), sql.ErrTxDone) //nolint:sqlclosecheck // Close is the question
}

// afterWork judges the error of a statement of ours that follows user code.
func (tx *Tx) afterWork(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil && errors.Is(err, sql.ErrTxDone):
		return ErrEnded
	case IsRejection(err):
		return fmt.Errorf("the database rejected the handler's transaction: %w", err)
	}
	_ = tx.rollback()
	if IsUnwell(err) || !tx.Answers(ctx) {
		return fault.Outage.Mark(fmt.Errorf("commit: %w", err))
	}
	// A handler that swallows the error of a statement that breaks its connection does so every time.
	return fault.Blip.Mark(fmt.Errorf("commit (does the handler return every error from tx?): %w", err))
}

// Blame judges an error from user code that may have used the database. Broken says that its
// connection was lost.
func (db *DB) Blame(ctx context.Context, err error, broken bool) error {
	switch {
	case err == nil || ctx.Err() != nil || fault.Of(err) == fault.Outage:
		return err
	case IsUnwell(err) || !db.Answers(ctx):
		return fault.Outage.Mark(err)
	case fault.Of(err) == fault.Permanent && !broken:
		return err
	case IsConflict(err) || broken && !errors.Is(err, context.DeadlineExceeded):
		return fault.Blip.Mark(err)
	default:
		return err
	}
}
