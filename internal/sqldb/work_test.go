package sqldb_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
)

// slowBegin is SQLite in a process that stands still just as a transaction has begun.
type slowBegin struct{ dsn string }

func (slowBegin) Driver() driver.Driver { return new(sqlite.Driver) }

func (s slowBegin) Connect(context.Context) (driver.Conn, error) {
	conn, err := s.Driver().Open(s.dsn)
	return slowConn{conn}, err
}

type slowConn struct{ driver.Conn }

func (c slowConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	defer time.Sleep(sqldb.Timeout + time.Second)
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, opts)
}

// Promise: Only the message's own failures count.
func TestOurOwnTimeoutIsNotBlamedOnTheHandler(t *testing.T) {
	dsn := testenv.NewDatabase(t, "sqlite").DSN
	synctest.Test(t, func(t *testing.T) {
		pool := sql.OpenDB(slowBegin{dsn})
		defer pool.Close()
		released := false
		err := sqldb.New(pool, sqldb.SQLite, testenv.Logger(t)).RunWork(t.Context(), sqldb.Work{
			Release: func() { released = true },
			Run:     func(context.Context, *sql.Tx, func()) error { synctest.Wait(); return nil },
		})
		require.Error(t, err)
		assert.Equal(t, fault.Outage, fault.Of(err), err)
		synctest.Wait()
		assert.True(t, released)
	})
}
