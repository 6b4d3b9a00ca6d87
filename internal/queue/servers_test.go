//go:build integration

package queue_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// SQLite has one writer, so there ids are in commit order.
//
// Promise: Order per key, on request.
func TestLowerIDCommittingLaterWaitsItsTurn(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			in := teststore.Open(t, testenv.NewDatabase(t, driver), 0)
			c, slow := in.Consume(ordered), in.Begin()
			require.NoError(t, in.DB.On(slow).Do(t.Context(), tables.Queue.OrderedInsertQuery(in.DB.DB, job("low", "k"), job("keyless", ""))))
			in.Enqueue(job("high", "k"), job("higher", "k"))
			high := claim(t, c, "high")

			require.NoError(t, slow.Commit())
			claim(t, c, "keyless")
			require.NoError(t, c.Finish(t.Context(), high))
			require.NoError(t, c.Finish(t.Context(), claim(t, c, "low")))
			claim(t, c, "higher")
		})
	}
}

// Promise: Order per key, on request.
func TestALateCommitBehindTheBookmarkIsFoundAndNotOvertaken(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			in := teststore.Open(t, testenv.NewDatabase(t, driver), 0)
			cfg := ordered
			cfg.Limit = 10
			c, slow := in.Consume(cfg), in.Begin()
			require.NoError(t, in.DB.On(slow).Do(t.Context(), tables.Queue.OrderedInsertQuery(in.DB.DB, job("first", "k"))))
			in.DB.Advance(24 * time.Hour)
			in.Enqueue(job("other", ""))
			require.NoError(t, c.Finish(t.Context(), in.Next(c, 1)))

			require.NoError(t, slow.Commit())
			in.Enqueue(job("second", "k"))
			for _, id := range []string{"first", "second"} {
				claimed := in.Next(c, 1)
				require.Equal(t, []string{id}, teststore.IDs(claimed))
				require.NoError(t, c.Finish(t.Context(), claimed))
			}
		})
	}
}

// A claim that is open may belong to a frozen process.
//
// Promise: Trouble stays where it is.
func TestAnOpenClaimHoldsUpNoOtherRow(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			in := teststore.Open(t, testenv.NewDatabase(t, driver), 0)
			c := in.Consume(queue.Config{Queue: jobs, Limit: 10, Lease: lease})
			in.Enqueue(job("leased", ""))
			leased := claim(t, c, "leased")
			in.Enqueue(job("a", ""), job("b", ""), job("free", ""))
			require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, frozen *sqldb.Tx) error {
				rows, err := tables.Queue.LockDue(ctx, frozen, jobs, tables.DueTimes{}, 2)
				require.Len(t, rows, 2)
				require.NoError(t, c.Finish(t.Context(), leased))
				free, err2 := c.Drain(1)
				require.Equal(t, []string{"free"}, teststore.IDs(free))
				return errors.Join(err, err2) // the commit fails if the server has had to end this transaction
			}))
		})
	}
}

// The server's own counters say how many rows the probe, a claim and a finish read.
//
// Promise: Any number of instances.
func TestBacklogIsNotScanned(t *testing.T) {
	t.Parallel()
	const backlog = 3000
	for name, c := range map[string]struct{ driver, flags string }{
		"mysql":            {"mysql", ""},
		"postgres":         {"postgres", "&plan_cache_mode=force_custom_plan"},
		"postgres generic": {"postgres", "&plan_cache_mode=force_generic_plan"},
	} {
		t.Run(name, func(t *testing.T) {
			db := testenv.NewDatabase(t, c.driver)
			db.DSN += c.flags
			in := teststore.Open(t, db, 1) // MySQL counts by connection
			cfg := ordered
			cfg.History = "shop"
			consumer := in.Consume(cfg)
			consumer.StopPolling()
			analyze := func() {
				in.Do(in.DB.Pick("ANALYZE TABLE", "ANALYZE", "") + " " + in.Stored().Queued().Table() + ", " + in.Stored().KeysInUse().Table())
			}
			isFew := func(work func()) bool {
				before := rowsRead(t, in)
				work()
				return rowsRead(t, in)-before < backlog/10
			}
			// Until its purge, MySQL may count the index entries that the parked rows have left. A scan would never get cheaper.
			requireFew := func(what string, work func()) {
				if c.driver == "mysql" {
					testenv.Eventually(t, "few rows to be read by "+what, func() bool { return isFew(work) })
				} else {
					require.True(t, isFew(work), what)
				}
			}
			cycle := func() {
				in.Enqueue(job("a", "free"), job("b", "free"), job("later", "stuck"))
				require.NoError(t, consumer.Finish(t.Context(), claim(t, consumer, "a")))
				require.NoError(t, consumer.Finish(t.Context(), claim(t, consumer, "b")))
			}
			look := func() {
				require.NoError(t, in.DB.Pool().Do(t.Context(), consumer.Probe()))
				_, _, err := tables.Queue.Cancel(t.Context(), in.DB.Pool(), jobs, "topic", "none")
				require.NoError(t, err)
			}

			// Statistics and plans come from a table that is nearly empty, as a healthy queue is.
			in.Enqueue(job("holder", "stuck"))
			holder := claim(t, consumer, "holder")
			analyze()
			cycle()
			var rows []tables.Row
			for i := range backlog {
				rows = append(rows, job(strconv.Itoa(i), "stuck"), tables.NewRow("other", "topic", job(strconv.Itoa(i), strconv.Itoa(i)).Message))
			}
			in.Enqueue(rows...)
			claim(t, consumer) // meets each row once

			requireFew("claims, on stale statistics", cycle)
			requireFew("the probe, on stale statistics", look)
			analyze()
			requireFew("claims", cycle)
			requireFew("the probe", look)
			requireFew("a search from the start", func() { // the claim below makes one, and cannot be repeated until MySQL has purged
				require.NoError(t, in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
					_, err := tables.Queue.LockDue(ctx, tx, jobs, tables.DueTimes{}, 1)
					return err
				}))
			})
			require.True(t, isFew(func() {
				require.NoError(t, consumer.Finish(t.Context(), holder))
				claim(t, consumer, "later")
			}), "passing the stuck key on")
		})
	}
}

// On a small table every index costs the same, and the plan that PostgreSQL caches then meets the next burst.
func TestPostgresFindsRowsByTheirOwnIndex(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "postgres"), 1)
	c := in.Consume(ordered)
	c.StopPolling()
	in.Enqueue(job("a", "k"), job("b", "k"))
	in.Do("ANALYZE " + in.Stored().Queued().Table())
	claimed := claim(t, c, "a")
	walks := func() (n int) {
		in.Do("SELECT pg_stat_force_next_flush()")
		require.NoError(t, in.DB.Pool().Get(t.Context(), sqldb.Q("SELECT pg_stat_get_numscans('millrace_queue_due'::regclass)"), &n))
		return n
	}
	before := walks()
	require.Positive(t, before)
	require.NoError(t, c.Finish(t.Context(), claimed))
	_, _, err := tables.Queue.Cancel(t.Context(), in.DB.Pool(), jobs, "topic", "b")
	require.NoError(t, err)
	require.Equal(t, before, walks())
}

func rowsRead(t *testing.T, in *teststore.Instance) (total int) {
	t.Helper()
	q := "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler_read%' OR Variable_name = 'Handler_icp_attempts'"
	if in.Driver == "postgres" {
		in.Do("SELECT pg_stat_force_next_flush()")
		q = "SELECT relname, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE schemaname = current_schema()"
	}
	require.NoError(t, in.DB.Pool().Each(t.Context(), sqldb.Q(q), func(rows *sql.Rows) error {
		var name string
		var n int
		err := rows.Scan(&name, &n)
		total += n
		return err
	}))
	return total
}

// A retry is moved into its tenant's line. If a peer does that between the two searches of a claim, both searches find the row.
//
// Promise: Tenants and limits.
func TestAClaimTakesARowOnceWhilePeersMoveIt(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			in := teststore.Open(t, testenv.NewDatabase(t, driver), 0)
			cfg := queue.Config{Queue: tables.HandlerQueue("shop", "books"), Concurrency: 4, Limit: 20, Lease: lease}
			for n := range 8 {
				msg := message.NewMessage(strconv.Itoa(n), nil)
				msg.Metadata[envelope.Tenant] = strconv.Itoa(n % 3)
				in.Enqueue(tables.NewRow(cfg.Queue, "topic", msg))
			}
			var claims atomic.Int64
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var peers sync.WaitGroup
			for range 6 {
				c := in.Consume(cfg)
				peers.Go(func() {
					defer stop()
					for claims.Add(1) <= 600 {
						claimed, err := c.Next(ctx)
						if err != nil {
							return
						}
						ids := slices.Sorted(slices.Values(teststore.IDs(claimed)))
						assert.Equal(t, slices.Compact(slices.Clone(ids)), ids)
						assert.NoError(t, c.Postpone(t.Context(), tables.Postponement{}, claimed...))
						in.DB.Nudge(cfg.Queue)
					}
				})
			}
			peers.Wait()
		})
	}
}
