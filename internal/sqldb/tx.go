package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/pause"
)

// Tx is a transaction that Millrace owns.
type Tx struct {
	Session
	Std *sql.Tx

	end, unpin func()
	wake       []string
}

// Wake tells this process's readers of the named queue to look, once the transaction has committed.
func (tx *Tx) Wake(name string) { tx.wake = append(tx.wake, name) }

// UseIndexes is [DB.Index] for PostgreSQL, for the rest of the transaction. A healthy queue is nearly
// empty, so the plans cached for it are scans, and a burst would meet those until the next ANALYZE.
func (tx *Tx) UseIndexes(ctx context.Context) error {
	if tx.dialect != Postgres {
		return nil
	}
	return tx.Do(ctx, Q("SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)"))
}

// begin starts a transaction for w, or for Millrace's own statements if w is nil.
func (db *DB) begin(ctx context.Context, w *Work) (*Tx, error) {
	// SQLite's own wait for the write lock is a sleep-and-retry race that can starve a writer.
	worker := w != nil || db.dialect == SQLite
	if worker {
		if err := db.workers.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	end := cancel
	if worker {
		// The end of ctx rolls the transaction back, so the turn ends too, even if user code runs on.
		release := func() { db.workers.Release(1) }
		stop := context.AfterFunc(ctx, release)
		end = func() {
			if stop() {
				release()
			}
			cancel()
		}
	}
	opts := &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	if db.dialect == SQLite {
		opts = nil
	} else if w != nil && w.Isolation != sql.LevelDefault {
		opts.Isolation = w.Isolation
	}
	defer time.AfterFunc(Timeout, cancel).Stop()
	tx := &Tx{end: end, unpin: func() {}}
	var err error
	if w != nil && w.Shared && db.dialect == MySQL {
		err = tx.beginPinned(ctx, db.pool, opts)
	} else {
		tx.Std, err = db.pool.BeginTx(ctx, opts)
	}
	if err != nil {
		tx.close()
		return nil, err
	}
	tx.Session = db.On(tx.Std)
	return tx, nil
}

// beginPinned turns autocommit off, so that what follows a swallowed deadlock can still be rolled back.
func (tx *Tx) beginPinned(ctx context.Context, pool *sql.DB, opts *sql.TxOptions) error {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	tx.unpin = sync.OnceFunc(func() {
		_ = bounded(func() error {
			// After a cancellation the rollback may still be under way, and this statement would commit.
			err := ctx.Err()
			if err == nil {
				_, err = conn.ExecContext(ctx, "SET autocommit = 1")
			}
			if err != nil {
				return conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
			}
			return conn.Close()
		})
	})
	if _, err := conn.ExecContext(ctx, "SET autocommit = 0"); err != nil {
		return err
	}
	tx.Std, err = conn.BeginTx(ctx, opts)
	return err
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

// rollback frees the connection. It fails if that had broken, or if someone else has ended the transaction.
func (tx *Tx) rollback() error {
	defer tx.unpin()
	if tx.Std == nil {
		return nil
	}
	err := bounded(tx.Std.Rollback)
	tx.Std = nil
	return err
}

// close rolls back unless the transaction has ended, and gives up the worker's turn.
func (tx *Tx) close() {
	_ = tx.rollback()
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
	tx, err := db.begin(ctx, nil)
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
