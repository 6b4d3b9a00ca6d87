package tables

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Holders names the holder of each lane: the id of a queue row, or minus the id of a poison entry.
var Holders holders

type holders struct{}

var holdersByLane = sqldb.Table{Name: "millrace_holders", Key: "lane"}

// Lane identifies the rows of one key in one queue; no key gives 0. Two keys with one hash would
// share an order, which is safe. This is a stored format.
func Lane(queue, topic, key string) int64 {
	if key == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(queue + "\x00" + topic + "\x00" + key))
	return int64(binary.BigEndian.Uint64(sum[:])>>1) | 1
}

// holderOf is an expression for a lane's holder, or NULL.
func holderOf(db *sqldb.DB, lane string) string {
	if db.Dialect() == sqldb.Postgres {
		return ofNewestVersion(lane, "NULLIF(o.holder, 0)")
	}
	return "(SELECT o.holder FROM millrace_holders o WHERE o.lane = " + lane + ")"
}

// selectHolders is [sqldb.DB.Select] for those of the listed lanes that have a holder.
func selectHolders(db *sqldb.DB, columns string) string {
	if db.Dialect() == sqldb.Postgres {
		return "SELECT " + columns + " FROM millrace_holders r WHERE " + newestVersions + " AND r.holder <> 0"
	}
	return db.Select(holdersByLane, columns)
}

// Read returns the holder of each lane that has one, and the lowest id of each that has none.
func (holders) Read(ctx context.Context, tx *sqldb.Tx, lanes sqldb.IDs) (held, free map[int64]int64, err error) {
	held, free = map[int64]int64{}, map[int64]int64{}
	q := sqldb.Q("SELECT k.value, "+holderOf(tx.DB, "k.value")+", "+Queue.firstOfLane(tx.DB, "h.id")+" FROM "+tx.List(), lanes)
	return held, free, tx.Each(ctx, q, func(rows *sql.Rows) error {
		var lane int64
		var holder, first sql.NullInt64
		err := rows.Scan(&lane, &holder, &first)
		if holder.Valid {
			held[lane] = holder.Int64
		} else {
			free[lane] = first.Int64
		}
		return err
	})
}

// TryLock returns the holders of those lanes that it could lock.
func (holders) TryLock(ctx context.Context, tx *sqldb.Tx, lanes sqldb.IDs) (map[int64]int64, error) {
	return pairs[int64, int64](ctx, tx.Querier, sqldb.Q(selectHolders(tx.DB, "r.lane, r.holder")+" {trylock}", lanes))
}

// Insert gives lanes their holders. It returns [sqldb.ErrConflict] if one has a holder already.
func (holders) Insert(ctx context.Context, tx *sqldb.Tx, queue string, byLane map[int64]int64) error {
	insert := insertHolders
	if tx.Dialect() == sqldb.Postgres {
		insert = fillOrInsertHolders
	}
	for lanes := range slices.Chunk(slices.Sorted(maps.Keys(byLane)), 250) {
		n, err := insert(ctx, tx, queue, lanes, byLane)
		if err != nil {
			return err
		}
		if int(n) < len(lanes) {
			return sqldb.ErrConflict
		}
	}
	return nil
}

func insertHolders(ctx context.Context, tx *sqldb.Tx, queue string, lanes []int64, byLane map[int64]int64) (int64, error) {
	q := sqldb.Q("", queue)
	values := make([]string, len(lanes))
	for i, lane := range lanes {
		values[i] = "($1, " + q.Arg(lane) + ", " + q.Arg(byLane[lane]) + ")"
	}
	q.SQL = tx.InsertNew("millrace_holders (queue, lane, holder) VALUES " + strings.Join(values, ", "))
	return tx.Exec(ctx, q)
}

// Delete leaves lanes without a holder.
func (holders) Delete(ctx context.Context, tx *sqldb.Tx, lanes sqldb.IDs) error {
	return tx.Do(ctx, sqldb.Q(tx.Delete(holdersByLane), lanes))
}

// DeleteAll is [holders.Delete] for a whole queue.
func (holders) DeleteAll(ctx context.Context, tx *sqldb.Tx, queue string) error {
	return tx.Do(ctx, sqldb.Q("DELETE FROM millrace_holders WHERE queue = $1", queue))
}

// isLane is the SQL for: r is the record of the lane in $1.
func isLane(db *sqldb.DB) string {
	const plain = "r.lane = $1"
	return db.Pick(plain, "r.ctid = "+ofNewestVersion("$1", "o.ctid"), plain)
}

// GiveToNext makes another row the lane's holder.
func (holders) GiveToNext(ctx context.Context, tx *sqldb.Tx, lane, row int64) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_holders AS r SET holder = $2 WHERE "+isLane(tx.DB)+" AND r.holder <> 0", lane, row))
}

// GiveToEntry makes a poison entry the lane's holder.
func (t holders) GiveToEntry(ctx context.Context, tx *sqldb.Tx, lane, entry int64) error {
	return t.GiveToNext(ctx, tx, lane, -entry)
}

// GiveToRow makes a row the lane's holder, if the poison entry still is.
func (holders) GiveToRow(ctx context.Context, tx *sqldb.Tx, lane, entry, row int64) error {
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_holders AS r SET holder = $3 WHERE "+isLane(tx.DB)+" AND r.holder = $2", lane, -entry, row))
}

// LockForEntry reports whether the poison entry is the lane's holder, and locks the lane if so.
func (holders) LockForEntry(ctx context.Context, tx *sqldb.Tx, lane, entry int64) (bool, error) {
	lanes, err := tx.IDs(ctx, sqldb.Q("SELECT r.lane FROM millrace_holders r WHERE "+isLane(tx.DB)+" AND r.holder = $2 {lock}", lane, -entry))
	return len(lanes) > 0, err
}
