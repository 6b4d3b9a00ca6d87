// Package sqldb is the inside of a store: one way to write SQL for every dialect, short transactions
// that wait out outages, and the poller that all queues share.
package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

// Timeout bounds each of Millrace's own database calls, so that a silent link cannot hold one for ever.
const Timeout = 15 * time.Second

const everyone = 1 << 30

// DB is a connection pool and what Millrace's parts share around it.
type DB struct {
	pool    *sql.DB
	dialect Dialect
	log     *slog.Logger

	workers *semaphore.Weighted // handler transactions
	running *semaphore.Weighted // user code
	skew    atomic.Int64        // microseconds added to the database's clock
	frozen  atomic.Int64        // if set, the time that stands in for the database's clock
	outage  rate.Sometimes
	poller  poller
}

// New wraps pool. It reads the pool's size, so set that first.
func New(pool *sql.DB, dialect Dialect, log *slog.Logger) *DB {
	// Leave one connection for renewing leases. SQLite has one writer anyway.
	workers := int64(everyone)
	if size := pool.Stats().MaxOpenConnections; size > 0 {
		workers = int64(max(1, size-1))
	}
	if dialect == SQLite {
		workers = 1
	}
	return &DB{
		pool: pool, dialect: dialect, log: log,
		workers: semaphore.NewWeighted(workers),
		running: semaphore.NewWeighted(everyone),
		outage:  rate.Sometimes{Interval: 30 * time.Second},
	}
}

// Dialect says which SQL the database speaks.
func (db *DB) Dialect() Dialect { return db.dialect }

// Log returns the store's logger.
func (db *DB) Log() *slog.Logger { return db.log }

// Pool runs single statements, outside any transaction.
func (db *DB) Pool() Session { return db.On(db.pool) }

// Enter admits a run of user code, with no other beside it if alone is set.
func (db *DB) Enter(ctx context.Context, alone bool) (leave func(), err error) {
	weight := int64(1)
	if alone {
		weight = everyone
	}
	return func() { db.running.Release(weight) }, db.running.Acquire(ctx, weight)
}

// Advance moves the clock, as this handle sees it, forward. It is for test harnesses.
func (db *DB) Advance(d time.Duration) { db.skew.Add(d.Microseconds()) }

// Freeze stops the clock, as this handle sees it, so that only [DB.Advance] moves it. It is for test harnesses.
func (db *DB) Freeze() { db.frozen.Store(time.Now().UnixMicro()) }

// Now reads the database's clock.
func (db *DB) Now(ctx context.Context) (time.Time, error) {
	var micros int64
	err := db.Pool().Get(ctx, Q("SELECT {now}"), &micros)
	return time.UnixMicro(micros), err
}

// Answers reports whether the database responds promptly.
func (db *DB) Answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, Timeout/3)
	defer cancel()
	_, err := db.Now(ctx)
	return err == nil
}

// CheckPayload refuses a payload limit whose rows the server would drop the connection over,
// since that would look like an outage without end.
func (db *DB) CheckPayload(ctx context.Context, limit int) error {
	if db.dialect != MySQL {
		return nil
	}
	var packet int
	if err := db.Session(ctx).Get(ctx, Q("SELECT @@max_allowed_packet"), &packet); err != nil {
		return fmt.Errorf("read max_allowed_packet: %w", err)
	}
	// The rest of a row fits in 1 MiB, and a driver that escapes arguments can double it all.
	if need := 2 * (limit + 1<<20); packet < need {
		return fmt.Errorf("a payload of %d bytes needs max_allowed_packet of at least %d, and the server has %d: raise it, or lower limits.payload",
			limit, need, packet)
	}
	return nil
}
