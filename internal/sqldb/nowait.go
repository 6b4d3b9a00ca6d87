package sqldb

import (
	"cmp"
	"context"
	"errors"
)

// ErrLocked means that another transaction has inserted the same key, and has not ended.
var ErrLocked = errors.New("another transaction has locked the row")

// InsertNoWait runs an INSERT from [DB.InsertNew] whose first row has a {now}, and reports whether it added that many rows. If another
// transaction is inserting one of the keys, it returns [ErrLocked] and does not wait for it.
// After any result but true, run no user code in the transaction.
func (tx *Tx) InsertNoWait(ctx context.Context, insert Query, rows int) (all bool, err error) {
	var n int64
	switch {
	case tx.dialect == Postgres:
		n, err = tx.insertNoWaitPostgres(ctx, insert, rows)
	case tx.mariaDB:
		insert.SQL = "SET STATEMENT innodb_lock_wait_timeout = 0 FOR " + insert.SQL
		n, err = tx.Exec(ctx, insert)
	case tx.dialect == MySQL:
		n, err = tx.insertNoWaitMySQL(ctx, insert)
	default:
		n, err = tx.Exec(ctx, insert)
	}
	if IsLockTimeout(err) {
		return false, ErrLocked
	}
	return err == nil && int(n) == rows, err
}

// insertNoWaitMySQL waits for one second, which is the least that MySQL 8 allows.
func (tx *Tx) insertNoWaitMySQL(ctx context.Context, insert Query) (int64, error) {
	tx.spoiled = true
	if err := tx.Do(ctx, Q("SET @millrace_lock_wait = @@innodb_lock_wait_timeout, SESSION innodb_lock_wait_timeout = 1")); err != nil {
		return 0, err
	}
	n, err := tx.Exec(ctx, insert)
	restore := tx.Do(ctx, Q("SET SESSION innodb_lock_wait_timeout = @millrace_lock_wait"))
	tx.spoiled = restore != nil
	return n, cmp.Or(err, restore)
}
