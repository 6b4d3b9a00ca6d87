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
	return db.TxUnder(ctx, db.ownPermit, fn)
}

// A Permit waits for the right to use a connection.
type Permit func(context.Context) (release func(), err error)

func (db *DB) ownPermit(ctx context.Context) (release func(), err error) {
	if db.dialect == SQLite { // there a transaction waits for the write lock instead
		return func() {}, nil
	}
	return func() { db.own.Release(1) }, db.own.Acquire(ctx, 1)
}

// TxUnder is [DB.Tx] for work that may wait for the application's locks, and so must not use the connections that renew leases.
func (db *DB) TxUnder(ctx context.Context, permit Permit, fn func(ctx context.Context, tx *Tx) error) error {
	for try := 1; ; try++ {
		err := db.txOnce(ctx, permit, fn)
		if try == 5 || !IsConflict(err) {
			return err
		}
	}
}

func (db *DB) txOnce(ctx context.Context, permit Permit, fn func(context.Context, *Tx) error) error {
	release, err := permit(ctx)
	if err != nil {
		return err
	}
	tx, err := db.begin(ctx, ownSettings, Relay{}, release)
	if err != nil {
		return err
	}
	defer tx.close()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := fn(ctx, tx); err != nil {
		tx.spoilIfReadOnly(err)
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
