package sqldb

import (
	"context"
	"time"
)

// TakeTurn reports whether this caller is the one, among all instances, to do the named chore
// in this interval.
func (db *DB) TakeTurn(ctx context.Context, chore string, interval time.Duration) (mine bool, err error) {
	err = db.Tx(ctx, func(ctx context.Context, tx *Tx) error {
		n, err := tx.Exec(ctx, Q("UPDATE millrace_turns SET next_at = {now} + $2 WHERE chore = $1 AND next_at <= {now}",
			chore, interval.Microseconds()))
		if err == nil && n == 0 {
			n, err = tx.Exec(ctx, Q(db.InsertNew("millrace_turns (chore, next_at) VALUES ($1, {now} + $2)"), chore, interval.Microseconds()))
		}
		mine = n > 0
		return err
	})
	return mine && err == nil, err
}

// EndTurn makes the chore due after a pause, in place of the interval that its turn was taken for.
func (db *DB) EndTurn(ctx context.Context, chore string, pause time.Duration) error {
	return db.Tx(ctx, func(ctx context.Context, tx *Tx) error {
		return tx.Do(ctx, Q("UPDATE millrace_turns SET next_at = {now} + $2 WHERE chore = $1", chore, pause.Microseconds()))
	})
}

// Expire deletes the service's rows whose time column is older than keep, in batches small enough
// not to disturb traffic. The table needs an index on (service, column).
func (db *DB) Expire(ctx context.Context, table, column, service string, keep time.Duration) error {
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}
	const batch = 1000
	var (
		cutoff  = now.Add(-keep).UnixMicro()
		expired = " FROM " + table + " WHERE service = $1 AND " + column + " < $2 ORDER BY " + column + " LIMIT $3"
		remove  = db.Pick("DELETE"+expired,
			"DELETE FROM "+table+" WHERE ctid = ANY(ARRAY(SELECT ctid"+expired+" {trylock}))",
			"DELETE FROM "+table+" WHERE rowid IN (SELECT rowid"+expired+")")
	)
	for {
		// Count first, so that the delete stops at its limit: MySQL would lock the first live row it met.
		var n int64
		err := db.Tx(ctx, func(ctx context.Context, tx *Tx) error {
			err := tx.Get(ctx, Q("SELECT COUNT(*) FROM (SELECT 1"+expired+") e", service, cutoff, batch), &n)
			if err == nil && n > 0 {
				n, err = tx.Exec(ctx, Q(remove, service, cutoff, n))
			}
			return err
		})
		if err != nil || n < batch {
			return err
		}
	}
}
