//go:build integration

package sqldb_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

func onServers(t *testing.T, poolSize int, test func(t *testing.T, in *teststore.Instance)) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			in := teststore.Open(t, testenv.NewDatabase(t, driver), poolSize)
			in.Do("CREATE TABLE records (id INT PRIMARY KEY, made_at BIGINT)")
			test(t, in)
		})
	}
}

func insertOne(db *sqldb.DB) sqldb.Query {
	return sqldb.Q(db.InsertNew("records (id, made_at) VALUES ($1, {now})"), 1)
}

func TestInsertNoWaitDoesNotWait(t *testing.T) {
	onServers(t, 0, func(t *testing.T, in *teststore.Instance) {
		try := func() (all bool, err error) {
			err = in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) (err error) {
				all, err = tx.InsertNoWait(ctx, insertOne(in.DB.DB), 1)
				return err
			})
			return all, err
		}
		rival := in.Begin()
		require.NoError(t, in.DB.On(rival).Do(t.Context(), insertOne(in.DB.DB)))
		_, err := try()
		require.ErrorIs(t, err, sqldb.ErrLocked)
		err = in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			_, err := tx.InsertNoWait(ctx, sqldb.Q(tx.InsertNew("records (id, made_at) VALUES (0, {now}), (1, {now})")), 2)
			return err
		})
		require.ErrorIs(t, err, sqldb.ErrLocked, "not for a later row either")
		require.NoError(t, rival.Rollback())
		for _, want := range []bool{true, false} {
			all, err := try()
			require.NoError(t, err)
			assert.Equal(t, want, all)
		}
	})
}

// The pool has one connection, so the application gets the one that Millrace has used.
func TestSettingsReachNeitherTheHandlersLocksNorTheApplication(t *testing.T) {
	onServers(t, 1, func(t *testing.T, in *teststore.Instance) {
		in.Do(in.DB.Pick("SET SESSION wait_timeout = 7777, innodb_lock_wait_timeout = 77", "SET lock_timeout = '77s'", ""))
		_, err := in.DB.Inspect(t.Context(), 0)
		require.NoError(t, err)
		read := func(conn sqldb.Conn) (lockWait, idle string) {
			require.NoError(t, in.DB.On(conn).Get(t.Context(), sqldb.Q(in.DB.Pick(
				"SELECT @@innodb_lock_wait_timeout, CONCAT(@@wait_timeout, ' ', @@autocommit + 0, ' ', /*M! @@tx_isolation */ /*!80000 @@transaction_isolation */)",
				"SELECT current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout')", "")), &lockWait, &idle))
			return lockWait, idle
		}
		lockWait, idle := read(in.Pool)
		require.NoError(t, in.DB.RunWork(t.Context(), sqldb.Work{
			Release: func() {}, Limit: time.Minute,
			Before: func(ctx context.Context, tx *sqldb.Tx) (bool, error) {
				return tx.InsertNoWait(ctx, insertOne(in.DB.DB), 1)
			},
			Run: func(_ context.Context, tx *sql.Tx, _ func()) error {
				ourLockWait, ourIdle := read(tx)
				assert.Equal(t, lockWait, ourLockWait)
				assert.Equal(t, in.DB.Pick("61 0 READ-COMMITTED", "60250ms", ""), ourIdle)
				return nil
			},
		}))
		lockWaitAfter, idleAfter := read(in.Pool)
		assert.Equal(t, []string{lockWait, idle}, []string{lockWaitAfter, idleAfter})
		assert.Equal(t, 1, in.Count("records"))
	})
}

func TestTheServerEndsOurOwnIdleTransaction(t *testing.T) {
	onServers(t, 0, func(t *testing.T, in *teststore.Instance) {
		err := in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			require.NoError(t, tx.Do(ctx, insertOne(in.DB.DB)))
			// This waits for the transaction, which stands still as that of a frozen process does.
			n, err := in.DB.Pool().Exec(t.Context(), insertOne(in.DB.DB))
			require.NoError(t, err)
			assert.EqualValues(t, 1, n)
			return nil
		})
		require.Error(t, err)
		assert.False(t, sqldb.IsRejection(err), "no handler could be blamed for it")
	})
}

func TestHandlersMustLeaveAConnection(t *testing.T) {
	onServers(t, 10, func(t *testing.T, in *teststore.Instance) {
		_, err := store.New(t.Context(), in.Pool, store.Config{Driver: in.Driver, MaxHandlerConnections: 10})
		require.ErrorContains(t, err, "max_handler_connections is 10 and the pool has 10 connections")
	})
}

func TestAStatementWithoutAContextKeepsItsPermit(t *testing.T) {
	onServers(t, 0, func(t *testing.T, in *teststore.Instance) {
		blocker := in.Begin()
		require.NoError(t, in.DB.On(blocker).Do(t.Context(), insertOne(in.DB.DB)))
		var released atomic.Bool
		err := in.DB.RunWork(t.Context(), sqldb.Work{
			Release: func() { released.Store(true) }, Limit: time.Second,
			Run: func(_ context.Context, tx *sql.Tx, _ func()) error {
				return in.DB.On(tx).Do(context.Background(), insertOne(in.DB.DB))
			},
			OnLimit: func(context.Context) {
				if in.Driver == "mysql" { // PostgreSQL ends the statement by itself
					in.Count("records")
					assert.False(t, released.Load(), "its connection is still in use")
					assert.NoError(t, blocker.Rollback())
				}
			},
		})
		require.Error(t, err)
		assert.True(t, released.Load())
	})
}
