package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/pause"
)

// Tx is a transaction that Millrace owns.
type Tx struct {
	Session
	Std *sql.Tx

	end  func()
	wake []string
}

// Wake tells this process's readers of the named queue to look, once the transaction has committed.
func (tx *Tx) Wake(name string) { tx.wake = append(tx.wake, name) }

func (db *DB) begin(ctx context.Context, isolation sql.IsolationLevel, worker bool) (*Tx, error) {
	// SQLite's own wait for the write lock is a sleep-and-retry race that can starve a writer.
	worker = worker || db.dialect == SQLite
	if worker {
		if err := db.workers.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	end := func() {
		cancel()
		if worker {
			db.workers.Release(1)
		}
	}
	if db.dialect == SQLite {
		isolation = sql.LevelDefault
	} else if isolation == sql.LevelDefault {
		isolation = sql.LevelReadCommitted
	}
	defer time.AfterFunc(Timeout, cancel).Stop()
	std, err := db.pool.BeginTx(ctx, &sql.TxOptions{Isolation: isolation})
	if err != nil {
		end()
		return nil, err
	}
	return &Tx{Session: db.On(std), Std: std, end: end}, nil
}

// commit commits. After an error the outcome is unknown.
func (tx *Tx) commit() error {
	if err := bounded(tx.Std.Commit); err != nil {
		return err
	}
	tx.Std = nil
	for _, name := range tx.wake {
		tx.DB.Wake(name)
	}
	return nil
}

// rollback rolls back, and reports whether the connection had broken.
func (tx *Tx) rollback() (broken bool) {
	if tx.Std == nil {
		return false
	}
	err := bounded(tx.Std.Rollback)
	tx.Std = nil
	return err != nil && !errors.Is(err, sql.ErrTxDone)
}

// close rolls back unless the transaction has ended, and gives up the worker's turn.
func (tx *Tx) close() {
	tx.rollback()
	tx.end()
}

// bounded stops waiting for a call that takes no context. The call ends when its connection does.
func bounded(call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	timer := time.NewTimer(Timeout)
	defer timer.Stop()
	select {
	case err := <-done:
		return err
	case <-timer.C:
		return context.DeadlineExceeded
	}
}

type ownTxKey struct{ db *DB }

// Tx runs fn in a short READ COMMITTED transaction, again if it loses a deadlock.
// A nested call joins the outer transaction.
func (db *DB) Tx(ctx context.Context, fn func(ctx context.Context, tx *Tx) error) error {
	if tx, ok := ctx.Value(ownTxKey{db}).(*Tx); ok {
		return fn(ctx, tx)
	}
	for try := 1; ; try++ {
		err := db.txOnce(ctx, fn)
		if try == 5 || !IsConflict(err) {
			return err
		}
	}
}

func (db *DB) txOnce(ctx context.Context, fn func(context.Context, *Tx) error) error {
	tx, err := db.begin(ctx, sql.LevelDefault, false)
	if err != nil {
		return err
	}
	defer tx.close()
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, ownTxKey{db}, tx), Timeout)
	defer cancel()
	if err := fn(ctx, tx); err != nil {
		return err
	}
	return tx.commit()
}

// Persist is [DB.Tx] until it succeeds or ctx ends.
func (db *DB) Persist(ctx context.Context, doing string, fn func(ctx context.Context, tx *Tx) error) error {
	return pause.Until(ctx, func() error { return db.Tx(ctx, fn) }, func(err error) { db.Trouble(doing, err) })
}

// Trouble logs a failure that will be retried. An outage fails everything at once, so all share one budget.
func (db *DB) Trouble(doing string, err error) {
	db.outage.Do(func() { db.log.Warn("database call failed; retrying", "doing", doing, "error", err) })
}

type txKey struct{}

// WithTx puts the application's transaction in a context.
func WithTx(ctx context.Context, tx *sql.Tx) context.Context {
	return context.WithValue(ctx, txKey{}, tx)
}

// TxFrom returns the transaction that [WithTx] put in ctx.
func TxFrom(ctx context.Context) (*sql.Tx, bool) {
	tx, _ := ctx.Value(txKey{}).(*sql.Tx)
	return tx, tx != nil
}

// Session returns the transaction that [DB.Tx] would join, or else the pool.
func (db *DB) Session(ctx context.Context) Session {
	if tx, ok := ctx.Value(ownTxKey{db}).(*Tx); ok {
		return tx.Session
	}
	return db.Pool()
}
