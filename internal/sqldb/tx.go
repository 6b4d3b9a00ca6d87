package sqldb

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// ownSettings are those of Millrace's own transactions, which never wait between statements.
var ownSettings = settings{isolation: sql.LevelReadCommitted, maxIdle: 5 * time.Second, useIndexes: true}

// Wake tells this process's readers of the named queue to look, once the transaction has committed.
func (tx *Tx) Wake(name string) { tx.wake = append(tx.wake, name) }

// Tx runs fn in a short READ COMMITTED transaction, again if it loses a deadlock.
func (db *DB) Tx(ctx context.Context, fn func(ctx context.Context, tx *Tx) error) error {
	for try := 1; ; try++ {
		err := db.txOnce(ctx, fn)
		if try == 5 || !IsConflict(err) {
			return err
		}
	}
}

func (db *DB) txOnce(ctx context.Context, fn func(context.Context, *Tx) error) error {
	release := func() {}
	if db.dialect != SQLite { // there it waits for the write lock instead
		if err := db.own.Acquire(ctx, 1); err != nil {
			return err
		}
		release = func() { db.own.Release(1) }
	}
	tx, err := db.begin(ctx, ownSettings, release)
	if err != nil {
		return err
	}
	defer tx.close()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := fn(ctx, tx); err != nil {
		return err
	}
	return tx.commit()
}

// Persist is [DB.Tx] until it succeeds or ctx ends.
func (db *DB) Persist(ctx context.Context, doing string, fn func(ctx context.Context, tx *Tx) error) error {
	return timing.Retry(ctx, func() error { return db.Tx(ctx, fn) }, func(err error) { db.Trouble(doing, err) })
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
