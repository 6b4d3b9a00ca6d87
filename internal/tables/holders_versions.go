package tables

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Beside an old snapshot, PostgreSQL keeps every row and every holder that a lane has had since. This file lets lookups skip both.
//
// A lane that becomes free then keeps its record, with a holder of 0, under a higher version. A lookup reads only the newest version.
// Version 0 stays too, and is never read: it makes the insert of a claim fail that has not seen the newer version.
//
// The record also has low, an id below which the lane has no row. That must hold for rows that have not committed yet:
//
//  1. A transaction has its number before it takes an id for a row of a lane. See [numberFirst].
//  2. The transaction that frees a lane notes the last holder's id, and its own number. All lower ids belong to lower numbers.
//  3. When all those transactions have ended, a later one can see each row below that id. Only then does it raise low.

// numberFirst is a condition that is true, and that gives the transaction its number.
const numberFirst = "txid_current() > 0"

// homeOf is an expression that names a record's table in this run of the server. In a copy, ids may start again, so low holds only at home.
// The table's oid is not enough: two new servers give out the same oids.
func homeOf(record string) string {
	return "((" + record + ".tableoid::bigint + (date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint) & 4294967295)::oid"
}

// ofNewestVersion is an expression for a value of o, the lane's record.
func ofNewestVersion(lane, value string) string {
	return "(SELECT " + value + " FROM millrace_holders o WHERE o.lane = " + lane + " ORDER BY o.version DESC LIMIT 1)"
}

// newestVersions is the SQL for: r is the record of a lane in the list $1.
var newestVersions = "r.ctid = ANY(ARRAY(SELECT " + ofNewestVersion("k.value", "o.ctid") + " FROM unnest($1::bigint[]) k(value)))"

// inLaneFrom is the SQL for: the queue's row h is in the lane, and its id is at least low. Given "lane = …", PostgreSQL may walk the primary key.
func inLaneFrom(lane, low string) string {
	return "(h.lane, h.id) >= (" + lane + ", COALESCE(" + low + ", 0)) AND h.lane <= " + lane
}

// inLane is the SQL for: the queue's row h is in the lane.
func inLane(db *sqldb.DB, lane string) string {
	if db.Dialect() != sqldb.Postgres {
		return "h.lane = " + lane
	}
	return inLaneFrom(lane, ofNewestVersion(lane, "CASE WHEN o.home = "+homeOf("o")+" THEN o.low END"))
}

func fillOrInsertHolders(ctx context.Context, tx *sqldb.Tx, queue string, lanes []int64, byLane map[int64]int64) (n int64, err error) {
	ids := make(sqldb.Ints, len(lanes))
	for i, lane := range lanes {
		ids[i] = byLane[lane]
	}
	err = tx.Get(ctx, sqldb.Q(`WITH filled AS (
			UPDATE millrace_holders r SET holder = ($2::bigint[])[array_position($1::bigint[], r.lane)] WHERE `+newestVersions+` AND r.holder = 0 RETURNING r.lane
		), inserted AS (
			INSERT INTO millrace_holders (queue, lane, holder) SELECT $3, k.lane, k.holder FROM unnest($1::bigint[], $2::bigint[]) k(lane, holder)
			WHERE k.lane NOT IN (SELECT lane FROM filled) ON CONFLICT DO NOTHING RETURNING 1
		) SELECT (SELECT COUNT(*) FROM filled) + (SELECT COUNT(*) FROM inserted)`, sqldb.Ints(lanes), ids, queue), &n)
	return n, err
}

// Vacate is [holders.Delete] for PostgreSQL while [HasOldSnapshot]. The rows that are holders must have committed before tx first wrote or locked anything.
func (holders) Vacate(ctx context.Context, tx *sqldb.Tx, lanes sqldb.IDs) error {
	// The version is a time, so it is also above the dead versions of a record that has expired.
	return tx.Do(ctx, sqldb.Q(`WITH gone AS (
			DELETE FROM millrace_holders r WHERE `+newestVersions+` RETURNING r.*, `+homeOf("r")+` AS here,
				r.home = `+homeOf("r")+` AND r.next_after >= txid_snapshot_xmin(txid_current_snapshot()) AS waits
		) INSERT INTO millrace_holders (queue, lane, holder, version, home, low, next_low, next_after)
		SELECT queue, lane, 0, GREATEST(version + 1, {now}), here,
			CASE WHEN waits THEN low WHEN home = here THEN
				GREATEST(low, LEAST(next_low, (SELECT h.id FROM millrace_queue h WHERE `+inLaneFrom("gone.lane", "gone.low")+` ORDER BY h.lane, h.id LIMIT 1))) END,
			CASE WHEN waits THEN next_low ELSE holder END, CASE WHEN waits THEN next_after ELSE txid_current() END
		FROM gone UNION ALL SELECT queue, lane, 0, 0, NULL, NULL, NULL, NULL FROM gone WHERE version = 0`, lanes))
}

// Expire deletes the records of the lanes, of any service, that have been vacant for longer than keep.
func (t holders) Expire(ctx context.Context, db *sqldb.DB, _ string, keep time.Duration) error {
	if db.Dialect() != sqldb.Postgres {
		return nil
	}
	const vacant, batch = "r.holder = 0 AND r.version BETWEEN 1 AND {now} - $2", 1000
	for after := int64(0); ; {
		var lanes sqldb.IDs
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
			lanes, err = tx.IDs(ctx, sqldb.Q("SELECT r.lane FROM millrace_holders r WHERE r.lane > $1 AND "+vacant+" ORDER BY r.lane LIMIT $3 {trylock}", after, keep.Microseconds(), batch))
			if len(lanes) == 0 || err != nil {
				return err
			}
			return t.Delete(ctx, tx, lanes)
		})
		if err != nil || len(lanes) < batch {
			return err
		}
		after = lanes[batch-1]
	}
}
