// Package teststore gives tests a migrated store on each database, and short ways to use it.
package teststore

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/store"
)

// An Instance is what one process has of a database. Its methods fail the test on any error.
type Instance struct {
	testenv.Database
	Pool  *sql.DB
	Store *store.Store
	DB    *instance.Instance

	t *testing.T
}

// Each runs test, in parallel with other tests, on a new store in each database.
func Each(t *testing.T, test func(t *testing.T, in *Instance)) {
	t.Helper()
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) { test(t, Open(t, db, 0)) })
}

// Open returns an instance with a pool of that size, or of any size for 0.
func Open(t *testing.T, db testenv.Database, size int) *Instance {
	t.Helper()
	pool := db.Open(t)
	pool.SetMaxOpenConns(size)
	st, err := store.New(t.Context(), pool, store.Config{Driver: db.Driver, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	return &Instance{Database: db, Pool: pool, Store: st, DB: instance.Of(st), t: t}
}

// Stored is what Millrace keeps in the database, by this instance's clock.
func (in *Instance) Stored() Stored { return Of(in.t, in.Store) }

// Peer returns another instance on the same database. It has a clock of its own to advance.
func (in *Instance) Peer() *Instance { return Open(in.t, in.Database, 0) }

// Do runs a statement.
func (in *Instance) Do(sql string, args ...any) {
	in.t.Helper()
	require.NoError(in.t, in.DB.Pool().Do(in.t.Context(), sqldb.Q(sql, args...)))
}

// Count counts the rows of "table WHERE …", for a table of the test's own.
func (in *Instance) Count(from string, args ...any) (n int) {
	in.t.Helper()
	require.NoError(in.t, in.DB.Pool().Get(in.t.Context(), sqldb.Q("SELECT COUNT(*) FROM "+from, args...), &n))
	return n
}

// Await waits until [Instance.Count] gives n.
func (in *Instance) Await(n int, from string, args ...any) {
	in.t.Helper()
	testenv.Eventually(in.t, "the rows of "+from, func() bool { return in.Count(from, args...) == n })
}

// Begin starts a business transaction, which is rolled back when the test ends.
func (in *Instance) Begin() *sql.Tx {
	in.t.Helper()
	tx, err := in.Pool.BeginTx(context.Background(), nil)
	require.NoError(in.t, err)
	in.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// Enqueue commits rows.
func (in *Instance) Enqueue(rows ...tables.Row) {
	in.t.Helper()
	require.NoError(in.t, in.DB.Tx(in.t.Context(), func(ctx context.Context, tx *sqldb.Tx) error { return tables.Queue.Insert(ctx, tx, rows...) }))
}

// Consume returns a consumer that is closed when the test ends.
func (in *Instance) Consume(cfg queue.Config) *queue.Consumer {
	c := queue.NewConsumer(in.DB, cfg)
	in.t.Cleanup(c.Close)
	return c
}

// Next waits until the consumer has claimed at least n rows, and returns all it claimed.
func (in *Instance) Next(c *queue.Consumer, n int) (claimed []*queue.Delivery) {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), time.Minute)
	defer cancel()
	for len(claimed) < n {
		more, err := c.Next(ctx)
		require.NoError(in.t, err, "claimed %v of %d rows", IDs(claimed), n)
		claimed = append(claimed, more...)
	}
	return claimed
}

// Go runs a loop until stop is called or the test ends.
func (in *Instance) Go(loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(in.t, loop(ctx)) })
	stop = func() { cancel(); running.Wait() }
	in.t.Cleanup(stop)
	return stop
}

// IDs returns the ids of the deliveries' messages.
func IDs(deliveries []*queue.Delivery) []string {
	var ids []string
	for _, d := range deliveries {
		ids = append(ids, d.Message.UUID)
	}
	return ids
}
