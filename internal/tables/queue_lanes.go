package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the statements that keep the rows of a lane in order.

// Park keeps rows from being claimed until [queue.Unpark].
func (queue) Park(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "due_at = $2, "+outOfLine), ids, never))
}

// Unpark makes those of the rows that are parked due again.
func (queue) Unpark(ctx context.Context, tx *sqldb.Tx, ids sqldb.IDs) error {
	// The sum keeps PostgreSQL off the index of due times, where every parked row matches.
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, dueInOldPlace)+" AND r.due_at + 0 = $2", ids, never))
}

// UnparkAll is [queue.Unpark] for a whole queue.
func (queue) UnparkAll(ctx context.Context, tx *sqldb.Tx, name string) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_queue SET "+dueInOldPlace+" WHERE queue = $1 AND due_at = $2", name, never))
}

// FirstOfLanes returns the lowest id in each lane that has rows, and those of these ids that are parked.
func (q queue) FirstOfLanes(ctx context.Context, tx *sqldb.Tx, lanes sqldb.IDs) (first map[int64]int64, parked sqldb.IDs, err error) {
	minusIfParked := fmt.Sprintf("CASE WHEN h.due_at = %d THEN -h.id ELSE h.id END", never)
	first, err = pairs[int64, int64](ctx, tx.Querier, sqldb.Q("SELECT k.value, COALESCE("+q.firstOfLane(tx.DB, minusIfParked)+", 0) FROM "+tx.List(), lanes))
	for lane, id := range first {
		if id == 0 {
			delete(first, lane)
		} else if id < 0 {
			first[lane], parked = -id, append(parked, -id)
		}
	}
	return first, parked, err
}

// firstOfLane is an expression for a value of h, the row with the lowest id in the lane k.value. It reads one index entry, however long the lane is.
func (queue) firstOfLane(db *sqldb.DB, value string) string {
	// Given "ORDER BY id", MySQL sorts the lane.
	return "(SELECT " + value + " FROM millrace_queue h" + db.Index("millrace_queue_lane") + " WHERE " + inLane(db, "k.value") + " ORDER BY h.lane, h.id LIMIT 1)"
}

// A LaneRow has what a consumer needs to choose the rows that follow a holder.
type LaneRow struct {
	ID, Tenant int64
	Size       int
	ReadyAt    time.Time
	// Untouched says that the row was never leased or put off, and that no expiry counts for it.
	Untouched, Parked bool
}

// HeadsOfLanes returns up to limit rows of each lane, lowest id first. It locks nothing.
func (queue) HeadsOfLanes(ctx context.Context, tx *sqldb.Tx, lanes sqldb.IDs, limit int) (map[int64][]LaneRow, error) {
	head := func(lane string) string {
		return fmt.Sprintf("(SELECT lane, id, COALESCE(tenant, 0) AS tenant, size, ready_at, lease = 0 AND takeovers = 0 AND reason IS NULL AND ready_at <= {now} AS untouched, due_at = %d AS parked "+
			"FROM millrace_queue h%s WHERE %s ORDER BY lane, id LIMIT $2) h", never, tx.Index("millrace_queue_lane"), inLane(tx.DB, lane))
	}
	heads := map[int64][]LaneRow{}
	for some := range slices.Chunk(lanes, 100) {
		q := sqldb.Q("SELECT h.* FROM "+tx.List()+", LATERAL "+head("k.value"), some, limit)
		if tx.Dialect() != sqldb.Postgres { // MariaDB and SQLite have no LATERAL
			selects := make([]string, len(some))
			for i, lane := range some {
				selects[i] = "SELECT * FROM " + head(q.Arg(lane))
			}
			q.SQL = strings.Join(selects, " UNION ALL ")
		}
		err := tx.Each(ctx, q, func(rows *sql.Rows) error {
			var lane int64
			var r LaneRow
			err := rows.Scan(&lane, &r.ID, &r.Tenant, &r.Size, micros{&r.ReadyAt}, &r.Untouched, &r.Parked)
			heads[lane] = append(heads[lane], r)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, rows := range heads {
		slices.SortFunc(rows, func(a, b LaneRow) int { return cmp.Compare(a.ID, b.ID) })
	}
	return heads, nil
}
