//go:build integration

package pgxrouter_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

type step = func(context.Context, pgx.Tx) error

func statement(sql string) step {
	return func(ctx context.Context, tx pgx.Tx) error { _, err := tx.Exec(ctx, sql); return err }
}

func TestHandlerHasAllOfPgxTx(t *testing.T) {
	s := newShop(t, func(c *pgxpool.Config) { c.MaxConns = 1 })
	pids := make(chan int, 2)
	r := serve(s, func(ctx context.Context, tx pgx.Tx, _ int) error {
		_, copyErr := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}, {2}}))
		_, prepareErr := tx.Prepare(ctx, "insert", insertEffect)
		var batch pgx.Batch
		batch.Queue("insert", 3)
		batchErr := tx.SendBatch(ctx, &batch).Close()
		kept := pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { return record(ctx, savepoint, 4) })
		assert.ErrorContains(t, pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			_, err := savepoint.Exec(ctx, "INSERT INTO effects VALUES (5), (NULL)")
			return err
		}), "not-null")
		assert.ErrorIs(t, tx.QueryRow(ctx, "SELECT 1 WHERE false").Scan(new(int)), pgx.ErrNoRows)

		rows, _ := tx.Query(ctx, "SELECT n FROM effects ORDER BY n")
		assert.ErrorContains(t, record(ctx, tx, 6), "close its rows or batch first")
		seen, queryErr := pgx.CollectRows(rows, pgx.RowToStructByName[struct{ N int }])
		assert.Equal(t, []struct{ N int }{{1}, {2}, {3}, {4}}, seen)

		pid, pidErr := backendPID(ctx, tx)
		pids <- pid
		if err := errors.Join(copyErr, prepareErr, batchErr, kept, queryErr, pidErr); err != nil || !firstAttempt(ctx) {
			return err
		}
		return errBug
	})
	publish(s, r, 0)
	expect(s, 1, 2, 3, 4)
	failed, retried := testenv.Receive(t, pids), testenv.Receive(t, pids)
	assert.Equal(t, failed, retried, "after a clean rollback the connection is used again")
}

func TestExposedConnectionCommitsAndIsNotUsedAgain(t *testing.T) {
	for name, expose := range map[string]step{
		"Conn": func(ctx context.Context, tx pgx.Tx) error { return tx.Conn().Ping(ctx) },
		"LargeObjects": func(ctx context.Context, tx pgx.Tx) error {
			objects := tx.LargeObjects()
			oid, err := objects.Create(ctx, 0)
			return errors.Join(err, objects.Unlink(ctx, oid))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, pids := newShop(t), make(chan int, 2)
			r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
				pid, err := backendPID(ctx, tx)
				pids <- pid
				if err := errors.Join(err, record(ctx, tx, n), expose(ctx, tx)); err != nil || !firstAttempt(ctx) {
					return err
				}
				return errBug
			})
			publish(s, r, 1)
			expect(s, 1)
			awaitGone(s, testenv.Receive(t, pids))
			awaitGone(s, testenv.Receive(t, pids))
		})
	}
}

// Promise: One effect per handler.
func TestHandlerCannotEndItsPgxTransaction(t *testing.T) {
	for name, end := range map[string]step{
		"Commit":    func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) },
		"Rollback":  func(ctx context.Context, tx pgx.Tx) error { return tx.Rollback(ctx) },
		"statement": statement("ROLLBACK"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			fixed := make(chan struct{})
			r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
				select {
				case <-fixed:
					return record(ctx, tx, n)
				default:
				}
				assert.NoError(t, record(ctx, tx, -1))
				_ = end(ctx, tx)
				assert.ErrorIs(t, record(ctx, tx, -2), pgx.ErrTxClosed, "it must not run outside the transaction")
				return nil
			})
			publish(s, r, 1)
			entry := onlyPoison(s, r)
			assert.Contains(t, entry.Error, "committed or rolled back its transaction")
			expect(s)

			close(fixed)
			_, err := r.Admin().Replay(t.Context(), admin.Selection{IDs: []int64{entry.ID}}, admin.Bulk{})
			require.NoError(t, err)
			expect(s, 1)
		})
	}
}

func TestRollbackThroughTheConnectionIsNoticed(t *testing.T) {
	s := newShop(t)
	r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		err := record(ctx, tx, n)
		_, rollback := tx.Conn().Exec(ctx, "ROLLBACK") //millracevet:ignore the test is about this mistake
		return errors.Join(err, rollback)
	})
	publish(s, r, 1)
	assert.Contains(t, onlyPoison(s, r).Error, "committed or rolled back its transaction")
}

func TestIgnoredErrorCommitsNothing(t *testing.T) {
	s := newShop(t)
	r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		err := record(ctx, tx, n)
		_, _ = tx.Exec(ctx, "SELECT 1/0") //millracevet:ignore the test is about this mistake
		return err
	})
	publish(s, r, 1)
	assert.Contains(t, onlyPoison(s, r).Error, "does the handler return every error from tx?")
	expect(s)
}

func TestTransactionIsClosedAfterItsHandler(t *testing.T) {
	s, ctx := newShop(t, func(c *pgxpool.Config) { c.MaxConns = 1 }), t.Context()
	leaked := make(chan pgx.Tx, 2)
	r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		savepoint, err := tx.Begin(ctx)
		leaked <- tx
		leaked <- savepoint
		return errors.Join(err, record(ctx, tx, n))
	})
	publish(s, r, 1)
	expect(s, 1)

	// The pool's only connection is now in someone else's transaction.
	inPgxTx(s, func(pgx.Tx) error {
		for range cap(leaked) {
			tx := testenv.Receive(t, leaked)
			var batch pgx.Batch
			batch.Queue(insertEffect, -1)
			rows, queryErr := tx.Query(ctx, insertEffect, -1)
			rows.Close()
			_, beginErr := tx.Begin(ctx)
			_, prepareErr := tx.Prepare(ctx, "", insertEffect)
			_, copyErr := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"n"}, pgx.CopyFromRows([][]any{{-1}}))
			objects := tx.LargeObjects()
			_, createErr := objects.Create(ctx, 0)
			for _, err := range []error{
				record(ctx, tx, -1), queryErr, tx.QueryRow(ctx, insertEffect, -1).Scan(), tx.SendBatch(ctx, &batch).Close(),
				beginErr, prepareErr, copyErr, createErr, tx.Commit(ctx), tx.Rollback(ctx),
			} {
				assert.ErrorIs(t, err, pgx.ErrTxClosed)
			}
			assert.Nil(t, tx.Conn())
		}
		return nil
	})
	expect(s, 1)
}

// Each of these handlers ignores its timeout, and is using its transaction when Millrace rolls that back. Run this test with -race.
//
// Promise: Trouble stays where it is.
func TestRollbackWhileTheHandlerUsesItsTransaction(t *testing.T) {
	ctx := context.Background()
	for name, use := range map[string]func(tx pgx.Tx, release <-chan struct{}) error{
		"statements": func(tx pgx.Tx, _ <-chan struct{}) (err error) {
			for ; err == nil; time.Sleep(time.Millisecond) {
				_, err = tx.Exec(ctx, "SELECT pg_sleep(0.001)")
			}
			return err
		},
		"connection": func(tx pgx.Tx, _ <-chan struct{}) (err error) {
			for conn := tx.Conn(); err == nil; time.Sleep(time.Millisecond) {
				_, err = conn.Exec(ctx, "SELECT pg_sleep(0.001)")
			}
			return err
		},
		"long statement": func(tx pgx.Tx, _ <-chan struct{}) error {
			_, err := tx.Exec(ctx, "SELECT pg_sleep(1000)")
			return err
		},
		"open rows": func(tx pgx.Tx, release <-chan struct{}) error {
			rows, _ := tx.Query(ctx, "SELECT generate_series(1, 1000000000)")
			<-release
			_, err := pgx.ForEachRow(rows, []any{nil}, func() error { return nil })
			return err
		},
		"idle": func(tx pgx.Tx, release <-chan struct{}) error {
			<-release
			return record(ctx, tx, -2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, func(c *pgxpool.Config) { c.MaxConns = 1 })
			s.Config.Lease, s.Config.Retry.Attempts = 4*time.Second, 100
			s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Timeout: 300 * time.Millisecond}}
			pids, release, failed := make(chan int, 100), make(chan struct{}), make(chan error, 100)
			r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
				pid, err := backendPID(ctx, tx)
				if err := errors.Join(err, record(ctx, tx, n)); err != nil || n != 1 || len(failed) > 0 {
					return err
				}
				pids <- pid
				failed <- use(tx, release)
				<-release
				return nil
			})
			publish(s, r, 1, outbox.ID("hangs"))
			awaitGone(s, testenv.Receive(t, pids))

			publish(s, r, 2) // the pool has its connection again, although the handler has not returned
			testenv.Eventually(t, "the next message", func() bool { return len(s.Numbers("SELECT n FROM effects")) > 0 })
			close(release)
			expect(s, 1, 2)
			assert.Error(t, testenv.Receive(t, failed))
			assert.Contains(t, traceOf(s, r, "hangs").Handlers[0].Attempts[0].Error, "kept running after its timeout")
		})
	}
}

func TestTimeoutInAPgxStatementCostsOneAttempt(t *testing.T) {
	s := newShop(t)
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Timeout: 100 * time.Millisecond}}
	r := serve(s, func(ctx context.Context, tx pgx.Tx, _ int) error {
		_, err := tx.Exec(ctx, "SELECT pg_sleep(1000)")
		return err
	})
	publish(s, r, 1, outbox.ID("slow"))
	assert.Contains(t, onlyPoison(s, r).Error, "deadline exceeded")
	assert.Len(t, traceOf(s, r, "slow").Handlers[0].Attempts, s.Config.Retry.Attempts)
}

// leavesAStatement is a handler whose first attempt returns while its goroutine is in a statement that never ends.
func leavesAStatement(s *shop, pids chan<- int) func(context.Context, pgx.Tx, int) error {
	return func(ctx context.Context, tx pgx.Tx, n int) error {
		pid, err := backendPID(ctx, tx)
		if err := errors.Join(err, record(ctx, tx, n)); err != nil || !firstAttempt(ctx) {
			return err
		}
		go func() { _, _ = tx.Exec(context.Background(), "SELECT pg_sleep(1000)") }()
		for sleeping := false; !sleeping && err == nil; {
			err = s.DB.QueryRowContext(ctx, "SELECT wait_event IS NOT DISTINCT FROM 'PgSleep' FROM pg_stat_activity WHERE pid = $1", pid).Scan(&sleeping)
		}
		pids <- pid
		return err
	}
}

func TestTransactionInUseIsNotCommitted(t *testing.T) {
	s, pids := newShop(t), make(chan int, 1)
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Timeout: time.Hour}}
	r := serve(s, leavesAStatement(s, pids))
	publish(s, r, 1, outbox.ID("busy"))
	awaitGone(s, testenv.Receive(t, pids))
	expect(s, 1)
	assert.Contains(t, traceOf(s, r, "busy").Handlers[0].Attempts[0].Error, "returned while its transaction was in use")
}

// panics is a scan target that panics inside pgx.
type panics struct{}

func (panics) Scan(any) error { panic(io.ErrNoProgress) }

func TestPanicInsidePgxCostsOnlyItsConnection(t *testing.T) {
	s, pids := newShop(t), make(chan int, 1)
	r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
		pid, err := backendPID(ctx, tx)
		if err := errors.Join(err, record(ctx, tx, n)); err != nil || !firstAttempt(ctx) {
			return err
		}
		pids <- pid
		return tx.QueryRow(ctx, "SELECT 1").Scan(panics{})
	})
	publish(s, r, 1)
	awaitGone(s, testenv.Receive(t, pids))
	expect(s, 1)
}

// Promise: Only the message's own failures count.
func TestBrokenPgxConnectionCostsNoAttempt(t *testing.T) {
	for name, expose := range map[string]bool{"guarded": false, "exposed": true} {
		t.Run(name, func(t *testing.T) {
			s, once := newShop(t), make(chan struct{}, 1)
			s.Config.Retry.Attempts = 1
			r := serve(s, func(ctx context.Context, tx pgx.Tx, n int) error {
				select {
				case once <- struct{}{}:
				default:
					return record(ctx, tx, n)
				}
				if expose {
					tx.Conn()
				}
				if _, err := tx.Exec(ctx, "SELECT pg_terminate_backend(pg_backend_pid())"); err != nil {
					return errBug // it hides the cause, so only the rollback can tell
				}
				return nil
			})
			publish(s, r, 1)
			expect(s, 1)
		})
	}
}
