//go:build integration

package queue_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

// besideReport is a queue on PostgreSQL, which keeps every dead row for a report that began many transactions ago.
type besideReport struct {
	*teststore.Instance
	*queue.Consumer
	t *testing.T
}

func newReport(t *testing.T, cfg queue.Config) besideReport {
	t.Parallel()
	database := testenv.NewDatabase(t, "postgres")
	in := teststore.Open(t, database, 1)
	report, err := database.Open(t).BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	t.Cleanup(func() { _ = report.Rollback() })
	_, err = report.Exec("SELECT 1")
	require.NoError(t, err)
	_, err = in.Pool.Exec("DO $$ BEGIN FOR i IN 1..2000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$")
	require.NoError(t, err)
	c := in.Consume(cfg)
	c.StopPolling()
	return besideReport{in, c, t}
}

// counts returns by how much work raises one of the server's counters.
func (b besideReport) counts(counter string, work func()) int {
	read := func() (n int) {
		b.Do("SELECT pg_stat_force_next_flush()")
		require.NoError(b.t, b.DB.Pool().Get(b.t.Context(), sqldb.Q("SELECT "+counter), &n))
		return n
	}
	before := read()
	work()
	return read() - before
}

func entriesOf(index string) string { return "pg_stat_get_tuples_returned('" + index + "'::regclass)" }

func pagesOf(table string) string { return "pg_stat_get_blocks_fetched('" + table + "'::regclass)" }

// pass takes rows through the queue.
func (b besideReport) pass(drain func(int) ([]*queue.Delivery, error), row tables.Row, rows int) {
	b.Enqueue(slices.Repeat([]tables.Row{row}, rows)...)
	claimed, err := drain(rows)
	require.NoError(b.t, err)
	require.Len(b.t, claimed, rows)
	require.NoError(b.t, b.Finish(b.t.Context(), claimed))
}

// Promise: Any number of instances.
func TestClaimsDoNotWalkWhatAnOldSnapshotKeeps(t *testing.T) {
	const finished = 2000
	b, due := newReport(t, queue.Config{Queue: jobs}), entriesOf("millrace_queue_due")
	b.pass(b.Drain, job("any", ""), finished)
	b.DB.Advance(time.Hour)
	require.GreaterOrEqual(t, b.counts(due, func() { b.pass(b.Drain, job("any", ""), 1) }), finished, "a sweep walks them")
	require.Less(t, b.counts(due, func() { b.pass(b.DrainFromBookmark, job("any", ""), 1) }), 20)
}

func TestAKeyDoesNotWalkWhatAnOldSnapshotKeeps(t *testing.T) {
	const finished = 100
	cfg := ordered
	cfg.Series = true
	b := newReport(t, cfg)
	one := func() { b.pass(b.DrainFromBookmark, job("any", "k"), 1) }
	counters := []string{entriesOf("millrace_queue_lane"), pagesOf(b.Stored().KeysInUse().Table())}
	for range finished {
		one()
	}
	for _, counter := range counters { // the open transactions of other tests delay this
		testenv.Eventually(t, "a low "+counter, func() bool { return b.counts(counter, one) < finished/3 })
	}

	b.SetOldSnapshot(false)
	for range finished {
		one()
	}
	for _, counter := range counters {
		require.Greater(t, b.counts(counter, one), finished, "without that care, %s", counter)
	}
}

func TestALateCommitIsNotOvertakenBesideAnOldSnapshot(t *testing.T) {
	b := newReport(t, ordered)
	one := func() { b.pass(b.Drain, job("any", "k"), 1) }
	one()
	slow := b.Peer().Begin()
	require.NoError(t, b.DB.On(slow).Do(t.Context(), tables.Queue.OrderedInsertQuery(b.DB.DB, job("late", "k"))))
	for range 4 {
		one()
	}
	b.Enqueue(job("running", "k"))
	running := claim(t, b.Consumer, "running")
	require.NoError(t, slow.Commit())
	b.Enqueue(job("next", "k"))
	claim(t, b.Consumer)
	require.NoError(t, b.Finish(t.Context(), running))
	require.NoError(t, b.Finish(t.Context(), claim(t, b.Consumer, "late")))
	claim(t, b.Consumer, "next")
}

// An upgrade by logical replication copies the tables, and not the state of their sequences.
func TestAKeyGoesOnInACopyWhoseIDsStartAgain(t *testing.T) {
	b := newReport(t, ordered)
	one := func() { b.pass(b.Drain, job("any", "k"), 1) }
	holders := b.Stored().KeysInUse().Table()
	testenv.Eventually(t, "a bound on the key's ids", func() bool { one(); return b.Count(holders+" WHERE low > 2") > 0 })
	b.Do("CREATE TABLE copied (LIKE " + holders + " INCLUDING ALL)")
	b.Do("INSERT INTO copied SELECT * FROM " + holders)
	b.Do("DROP TABLE " + holders)
	b.Do("ALTER TABLE copied RENAME TO " + holders)
	b.Do("ALTER TABLE " + b.Stored().Queued().Table() + " ALTER id RESTART")
	one()
	one()
}

// Two new servers that run the same migrations give their tables the same oids.
func TestAKeyGoesOnInAnotherServerWhoseTableHasTheSameOID(t *testing.T) {
	b := newReport(t, ordered)
	one := func() { b.pass(b.Drain, job("any", "k"), 1) }
	one()
	b.Do("UPDATE " + b.Stored().KeysInUse().Table() + " SET home = tableoid, low = 1000000")
	one()
	one()
}

// A search that finds nothing can still lock a row, which would give the transaction its number before it sees the holders.
func TestAMoveBesideAnOldSnapshotSearchesOnlyOnce(t *testing.T) {
	const rows = 6
	name, moved := tables.OutboxQueue("shop"), 0
	b := newReport(t, queue.Config{Queue: name, Ordered: true, Turns: true, Limit: 2, Lease: lease,
		Move: func(_ context.Context, _ *sqldb.Tx, lists [][]*queue.Delivery) ([]int, error) {
			moved += len(lists)
			return slices.Repeat([]int{1}, len(lists)), nil
		}})
	b.Do("SELECT set_config('enable_seqscan', 'off', false)") // as on a large table
	b.Enqueue(slices.Repeat([]tables.Row{tables.NewRow(name, "topic", job("any", "").Message)}, rows)...)
	const searches = "pg_stat_get_numscans('millrace_queue_due'::regclass) + pg_stat_get_numscans('millrace_queue_turn'::regclass)"
	for claims := 0; moved < rows; claims++ {
		require.Less(t, claims, 100)
		require.Equal(t, 1, b.counts(searches, func() {
			_, err := b.Claim(2)
			require.NoError(t, err)
		}))
	}
}

func TestAVacantKeyTakesOneHolderAndThenExpires(t *testing.T) {
	b := newReport(t, ordered)
	holders, row := b.Stored().KeysInUse().Table(), job("any", "k")
	b.pass(b.Drain, row, 1)
	b.pass(b.Drain, job("any", "other"), 1)
	b.Enqueue(row)
	claim(t, b.Consumer, "any")
	require.ErrorIs(t, b.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.Holders.Insert(ctx, tx, jobs, map[int64]int64{row.Lane: 1})
	}), sqldb.ErrConflict)

	for _, step := range []struct {
		wait    time.Duration
		records int
	}{{0, 4}, {time.Hour, 2}} {
		b.DB.Advance(step.wait)
		require.NoError(t, b.Store.Clean(t.Context(), "shop", store.Retention{}))
		require.Equal(t, step.records, b.Count(holders))
		require.Equal(t, 1, b.Stored().KeysInUse().Count())
	}
}

// The bound on a key's ids rests on this order.
func TestATransactionHasItsNumberBeforeAKeyedRowHasItsID(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "postgres"), 0)
	later := job("later", "k")
	later.After = time.Minute
	for _, rows := range [][]tables.Row{{job("a", "k")}, {job("a", ""), job("b", "k")}, {job("a", ""), later}} {
		noIDs, inserted := in.Begin(), make(chan error, 1)
		_, err := noIDs.Exec("ALTER SEQUENCE millrace_queue_id_seq CACHE 1")
		require.NoError(t, err)
		go func() {
			inserted <- in.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error { return tables.Queue.Insert(ctx, tx, rows...) })
		}()
		const waiting = "pg_locks l, pg_stat_get_activity(l.pid) a WHERE NOT l.granted AND l.relation = 'millrace_queue_id_seq'::regclass"
		in.Await(1, waiting)
		require.Equal(t, 1, in.Count(waiting+" AND a.backend_xid IS NOT NULL"))
		require.NoError(t, noIDs.Rollback())
		require.NoError(t, testenv.Receive(t, inserted))
	}
}

func TestTurnsDoNotWalkWhatAnOldSnapshotKeeps(t *testing.T) {
	const finished, batch = 4000, 500
	name := tables.OutboxQueue("shop")
	b := newReport(t, queue.Config{Queue: name, Ordered: true, Turns: true, Limit: batch, Lease: lease})
	on := func(topic string, rows int) []tables.Row {
		return slices.Repeat([]tables.Row{tables.NewRow(name, topic, job("any", "").Message)}, rows)
	}
	b.pass(b.Drain, on("quiet", 1)[0], finished)
	b.Enqueue(slices.Concat(on("first", 2*finished), on("second", 2*finished))...)
	most := 0
	for second := 0; second < finished; {
		most = max(most, b.counts(entriesOf("millrace_queue_turn"), func() {
			claimed, err := b.Claim(batch)
			require.NoError(t, err)
			require.NoError(t, b.Finish(t.Context(), claimed))
			if claimed[0].Topic == "second" {
				second += len(claimed)
			}
		}))
	}
	require.Less(t, most, finished*3/4)
}

func TestCountsOfRoomDoNotWalkWhatAnOldSnapshotKeeps(t *testing.T) {
	const finished, maxStored = 1000, 10
	b := newReport(t, ordered)
	b.Do("SELECT set_config('enable_seqscan', 'off', false), set_config('enable_bitmapscan', 'off', false)") // as on a large table
	count, due := b.RoomCounter(maxStored), entriesOf("millrace_queue_due")
	requireRoom := func(want int) func() {
		return func() {
			room, err := count(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, room)
		}
	}
	b.pass(b.Drain, job("any", ""), finished)
	b.DB.Advance(time.Hour)
	require.GreaterOrEqual(t, b.counts(due, requireRoom(1)), finished, "the first count walks them")
	b.Enqueue(slices.Repeat([]tables.Row{job("any", "k")}, maxStored)...)
	claim(t, b.Consumer, "any")
	for range 2 { // the bookmark passes the holder, and counts do not
		b.DB.Advance(time.Minute)
		require.Less(t, b.counts(due, requireRoom(0)), 5*maxStored)
	}
}

func TestAfterATimeoutEachSearchWalksOnlyASlice(t *testing.T) {
	const hours, eachHour = 8, 200
	b, due := newReport(t, queue.Config{Queue: jobs}), entriesOf("millrace_queue_due")
	var slow *sql.Tx
	for hour := range hours {
		if hour == 2 {
			slow = b.Peer().Begin()
			require.NoError(t, b.DB.On(slow).Do(t.Context(), tables.Queue.InsertQuery(job("late", ""))))
		}
		b.pass(b.DrainFromBookmark, job("any", ""), eachHour)
		b.DB.Advance(time.Hour)
	}
	claimed, err := b.DrainFromBookmark(1)
	require.NoError(t, err)
	require.NoError(t, slow.Commit())
	b.LosePoll()

	const slice = 3 * eachHour // a row has up to two entries
	found := false
	for polls := 0; !found; polls++ {
		require.Less(t, polls, 100)
		require.Less(t, b.counts(due, func() { found, err = b.Poll(t.Context()) }), slice)
		require.NoError(t, err)
	}
	b.Enqueue(job("new", ""))
	for claims := 0; len(claimed) < 2; claims++ {
		require.Less(t, claims, 100)
		require.Less(t, b.counts(due, func() {
			more, err := b.Claim(10)
			require.NoError(t, err)
			if claimed = append(claimed, more...); len(claimed) > 0 {
				b.Rewind(claimed[0]) // as an old key does with each of its rows
			}
		}), slice)
	}
	require.Equal(t, []string{"late", "new"}, teststore.IDs(claimed))
}
