package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A lane is the rows of one key. Its holder is the one row that may be leased, and stays so through
// retries and poison. "Lease only the lowest id" would not do: a lower id can commit later.
//
// A claim parks the other rows it meets, so that no later claim meets them. It does so only while
// it has the holder locked, and whoever ends the holder's turn unparks the next row.
var holders = sqldb.Table{Name: "millrace_holders", Key: "lane"}

// Lane identifies a key's order within a queue; no key gives 0. Two keys with one hash would
// share an order, which is safe. This is a stored format.
func Lane(queue, topic, key string) int64 {
	if key == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(queue + "\x00" + topic + "\x00" + key))
	return int64(binary.BigEndian.Uint64(sum[:])>>1) | 1
}

// head is the lowest id in a lane, found in one index probe however long the lane is.
func head(db *sqldb.DB, lane string) string {
	// Given "lane = …", PostgreSQL may walk the primary key. Given "ORDER BY id", MySQL sorts the lane.
	return "(SELECT CASE WHEN h.lane = " + lane + " THEN h.id END FROM millrace_queue h" + db.Index("millrace_queue_lane") +
		" WHERE h.lane " + db.Pick("=", ">=", "=") + " " + lane + " ORDER BY h.lane, h.id LIMIT 1)"
}

// takeTurns keeps the candidates that may run now, and parks those that must wait.
func takeTurns(ctx context.Context, tx *sqldb.Tx, queue string, candidates []*Delivery) (may []*Delivery, parked int, err error) {
	lanes := lanesOf(candidates)
	if len(lanes) == 0 {
		return candidates, 0, nil
	}

	// We have a row of each lane locked, so a lane seen here without a holder cannot gain one
	// and lose it again before our insert.
	turns, fresh := map[int64]int64{}, map[int64]int64{}
	err = tx.Each(ctx, sqldb.Q("SELECT k.value, (SELECT o.holder FROM millrace_holders o WHERE o.lane = k.value), "+
		head(tx.DB, "k.value")+" FROM "+tx.List(), lanes), func(rows *sql.Rows) error {
		var lane int64
		var holder, first sql.NullInt64
		err := rows.Scan(&lane, &holder, &first)
		if turns[lane] = holder.Int64; !holder.Valid {
			turns[lane], fresh[lane] = first.Int64, first.Int64
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	if err := seat(ctx, tx, queue, fresh); err != nil {
		return nil, 0, err
	}

	var waiting []*Delivery
	for _, d := range candidates {
		if d.lane == 0 || turns[d.lane] == d.ID {
			may = append(may, d)
		} else {
			waiting = append(waiting, d)
		}
	}
	parked, err = park(ctx, tx, waiting)
	return may, parked, err
}

// park leaves a row due if its holder is changing hands at this moment.
func park(ctx context.Context, tx *sqldb.Tx, waiting []*Delivery) (int, error) {
	if len(waiting) == 0 {
		return 0, nil
	}
	locked, err := pairs(ctx, tx, sqldb.Q(tx.Select(holders, "r.lane, r.holder")+" {trylock}", lanesOf(waiting)))
	if err != nil {
		return 0, err
	}
	var ids sqldb.IDs
	for _, d := range waiting {
		if holder, ok := locked[d.lane]; ok && holder != d.ID {
			ids = append(ids, d.ID)
		}
	}
	if len(ids) == 0 {
		return 0, nil
	}
	return len(ids), tx.Do(ctx, sqldb.Q(tx.Update(Rows, "due_at = $2"), ids, Never))
}

// seat gives lanes their holders.
func seat(ctx context.Context, tx *sqldb.Tx, queue string, turns map[int64]int64) error {
	for lanes := range slices.Chunk(slices.Sorted(maps.Keys(turns)), 250) {
		q := sqldb.Q("", queue)
		values := make([]string, len(lanes))
		for i, lane := range lanes {
			values[i] = "($1, " + q.Arg(lane) + ", " + q.Arg(turns[lane]) + ")"
		}
		q.SQL = tx.InsertNew("millrace_holders (queue, lane, holder) VALUES " + strings.Join(values, ", "))
		n, err := tx.Exec(ctx, q)
		if err != nil {
			return err
		}
		if int(n) < len(lanes) {
			return sqldb.ErrConflict
		}
	}
	return nil
}

// passOn ends the turns of holders that have left the queue.
func passOn(ctx context.Context, tx *sqldb.Tx, queue string, lanes sqldb.IDs) error {
	if len(lanes) == 0 {
		return nil
	}
	// The delete waits for any claim that is parking, so the next statement sees what it parked.
	if err := tx.Do(ctx, sqldb.Q(tx.Delete(holders), lanes)); err != nil {
		return err
	}
	next, err := pairs(ctx, tx, sqldb.Q("SELECT k.value, COALESCE("+head(tx.DB, "k.value")+", 0) FROM "+tx.List(), lanes))
	maps.DeleteFunc(next, func(_, id int64) bool { return id == 0 })
	if err != nil || len(next) == 0 {
		return err
	}
	if err := seat(ctx, tx, queue, next); err != nil {
		return err
	}
	tx.Wake(queue)
	// The sum keeps PostgreSQL off the index of due times, where every parked row matches.
	return tx.Do(ctx, sqldb.Q(tx.Update(Rows, "due_at = ready_at")+" AND r.due_at + 0 = $2", sqldb.IDs(slices.Collect(maps.Values(next))), Never))
}

// Hold is a key held by a poison entry.
type Hold struct {
	Queue       string
	Lane, Entry int64
}

// Resume queues row in the place that the entry holds, or last if it holds none.
func (h Hold) Resume(ctx context.Context, tx *sqldb.Tx, row Row) error {
	row.Lane = cmp.Or(h.Lane, row.Lane) // the key may have been lost with damaged metadata
	id, err := tx.Insert(ctx, InsertQuery(row))
	tx.Wake(row.Queue)
	if err != nil || h.Lane == 0 {
		return err
	}
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_holders SET holder = $1 WHERE lane = $2 AND holder = $3", id, h.Lane, -h.Entry))
}

// Release lets the key's next message run.
func (h Hold) Release(ctx context.Context, tx *sqldb.Tx) error {
	if h.Lane == 0 {
		return nil
	}
	lanes, err := tx.IDs(ctx, sqldb.Q("SELECT lane FROM millrace_holders WHERE lane = $1 AND holder = $2 {lock}", h.Lane, -h.Entry))
	if err != nil {
		return err
	}
	return passOn(ctx, tx, h.Queue, lanes)
}

// unorder frees every row of a queue that will no longer be consumed in order. Its consumers must have stopped.
func unorder(ctx context.Context, tx *sqldb.Tx, queue string) error {
	return tx.Do(ctx,
		sqldb.Q("DELETE FROM millrace_holders WHERE queue = $1", queue),
		sqldb.Q("UPDATE millrace_queue SET due_at = ready_at WHERE queue = $1 AND due_at = $2", queue, Never))
}

func lanesOf(deliveries []*Delivery) sqldb.IDs {
	var lanes sqldb.IDs
	for _, d := range deliveries {
		if d.lane != 0 {
			lanes = append(lanes, d.lane)
		}
	}
	slices.Sort(lanes)
	return slices.Compact(lanes)
}

func pairs(ctx context.Context, tx *sqldb.Tx, q sqldb.Query) (map[int64]int64, error) {
	found := map[int64]int64{}
	return found, tx.Each(ctx, q, func(rows *sql.Rows) error {
		var key, value int64
		err := rows.Scan(&key, &value)
		found[key] = value
		return err
	})
}
