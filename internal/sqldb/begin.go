package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"
)

// settings are how a transaction runs.
type settings struct {
	isolation sql.IsolationLevel
	// maxIdle has the server end the transaction after that long without a statement. Otherwise a
	// frozen process would keep its locks for hours. Zero sets no limit.
	maxIdle time.Duration
	// maxStatement has PostgreSQL end a statement that takes longer. A rollback must wait for a statement that was started without a context.
	maxStatement time.Duration
	// noAutocommit lets MySQL roll back what follows a deadlock whose error the handler has ignored.
	noAutocommit bool
	// useIndexes is [DB.Index] for PostgreSQL. A healthy queue is nearly empty, so PostgreSQL caches plans
	// that scan it. After a burst it would keep using those until the next ANALYZE.
	// With those choices gone, one plan serves all arguments, so it is not made again for each list of ids.
	useIndexes bool
}

// Tx is a transaction that Millrace owns.
type Tx struct {
	Querier
	Std *sql.Tx

	ctx     context.Context // its end rolls the transaction back
	tooSlow *time.Timer     // ends ctx: see [Tx.timed]
	abort   context.CancelFunc
	free    func(reusable bool) // gives up the connection and the permit
	spoiled bool                // the connection must not be used again
	pending string              // PostgreSQL's settings, which are sent before or with the first statement
	wake    []string
	onEnd   []func(committed bool)
}

// begin starts a transaction, and calls release when that has ended or could not start.
func (db *DB) begin(ctx context.Context, s settings, relay Relay, release func()) (*Tx, error) {
	if db.dialect == SQLite {
		if err := db.writer.lock(ctx); err != nil {
			release()
			return nil, err
		}
		releasePermit := release
		release = func() { db.writer.unlock(); releasePermit() }
	}
	if db.Adapter() != nil {
		ctx = context.WithValue(ctx, relayKey{}, relay)
	}
	ctx, cancel := context.WithCancel(ctx)
	tx := &Tx{ctx: ctx, abort: cancel, tooSlow: time.AfterFunc(Timeout, cancel)}
	conn, err := db.beginOn(ctx, tx, s)
	// If the timer has fired, even a transaction that has just begun is being rolled back.
	if !tx.tooSlow.Stop() {
		err = context.DeadlineExceeded
	}
	if release = sync.OnceFunc(release); conn == nil {
		cancel()
		release()
		return nil, err
	}

	// The end of ctx rolls the transaction back. If user code is stuck in a statement, the connection
	// is still in use, so the permit comes back only when that statement or the user code has ended.
	stop := context.AfterFunc(ctx, func() {
		conn.abandon()
		release()
	})
	tx.free = func(reusable bool) {
		switch {
		case !stop():
		case tx.spoiled:
			go conn.discard()
		case reusable:
			conn.reuse()
		default:
			go conn.abandon()
		}
		release()
	}
	if err != nil {
		tx.free(false)
		cancel()
		return nil, err
	}
	tx.Querier = db.On(settingsFirst{tx, tx.Std})
	return tx, nil
}

// beginOn takes a connection and starts tx on it.
func (db *DB) beginOn(ctx context.Context, tx *Tx, s settings) (c *connection, err error) {
	if db.dialect == MySQL {
		c, tx.Std, err = db.beginMySQL(ctx, s)
		return c, err
	}
	var options sql.TxOptions
	if db.dialect == Postgres {
		options.Isolation, tx.pending = s.isolation, db.postgres.expression(s)
	}
	if c, err = db.connect(ctx); err != nil {
		return nil, err
	}
	if tx.Std, err = c.BeginTx(ctx, &options); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (tx *Tx) sendSettings(ctx context.Context) error {
	if tx.pending == "" {
		return nil
	}
	_, err := tx.Std.ExecContext(ctx, "SELECT "+tx.pending)
	tx.pending = ""
	return err
}

// settingsFirst sends a transaction's pending settings before its first statement.
type settingsFirst struct {
	tx  *Tx
	std *sql.Tx
}

func (c settingsFirst) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := c.tx.sendSettings(ctx); err != nil {
		return nil, err
	}
	return c.std.ExecContext(ctx, query, args...)
}

func (c settingsFirst) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := c.tx.sendSettings(ctx); err != nil {
		return nil, err
	}
	return c.std.QueryContext(ctx, query, args...)
}

// timed ends the transaction if one of Millrace's own steps takes too long. All steps share one timer.
func (tx *Tx) timed(step func() error) error {
	tx.tooSlow.Reset(Timeout)
	err := step()
	if !tx.tooSlow.Stop() && err != nil {
		return fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	}
	return err
}

// commit commits. After an error the outcome is unknown.
func (tx *Tx) commit() error {
	limit := bounded
	if tx.pool.isPgx {
		limit = tx.timed
	}
	if err := limit(tx.Std.Commit); err != nil {
		return err
	}
	tx.Std = nil
	tx.ended(true)
	for _, name := range tx.wake {
		tx.OnWake(name)
	}
	tx.free(true)
	return nil
}

// rollback frees the connection. It fails if that had broken, or if someone else has ended the transaction.
func (tx *Tx) rollback() error {
	if tx.Std == nil {
		return nil
	}
	err := bounded(tx.Std.Rollback)
	tx.Std = nil
	tx.free(err == nil)
	return err
}

// close rolls back unless the transaction has ended.
func (tx *Tx) close() {
	_ = tx.rollback()
	tx.abort()
	tx.ended(false)
}

// OnEnd has fn called once, when the transaction has ended. A commit with an unknown outcome counts as none.
func (tx *Tx) OnEnd(fn func(committed bool)) { tx.onEnd = append(tx.onEnd, fn) }

func (tx *Tx) ended(committed bool) {
	for _, fn := range tx.onEnd {
		fn(committed)
	}
	tx.onEnd = nil
}

// endedByUser reports whether err says that user code has committed or rolled back.
func (tx *Tx) endedByUser(err error) bool {
	return errors.Is(err, sql.ErrTxDone) && tx.ctx.Err() == nil
}

// bounded stops waiting for a call that takes no context. It needs a goroutine, because not every driver ends
// a commit or a rollback when the transaction's context ends. The call ends when its connection does.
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
