package tables

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// ReasonResting means that a message waits for its ack to reach the transport before it runs.
const ReasonResting = "resting"

// A Census says which rows [queue.CountMovable] counts.
type Census struct {
	Queue string
	// From is the earliest due time that it reads.
	From int64
	// Limit is the count at which it may stop.
	Limit int
	// Horizon is the longest lease or rest. Rows that are due later than that are not read.
	Horizon time.Duration
	// LongLane is the length from which a lane's parked rows are left out.
	LongLane int
}

// CountMovable counts the rows that wait only for their turn. It leaves out those that were put off, and those that are
// parked behind poison or behind a row that has failed or is overdue. It reads no such parked row, so their number costs nothing.
// A row that was put off is left out even when it is due again: otherwise enough failing messages would keep all others in the broker.
// It also returns a time before which it has found nothing.
func (q queue) CountMovable(ctx context.Context, s sqldb.Querier, c Census) (total int, firstDue int64, err error) {
	firstDue = s.Time().UnixMicro()
	var moving sqldb.IDs
	counted := map[int64]int{}
	err = s.Each(ctx, sqldb.Q(`SELECT COALESCE(lane, 0), COUNT(*), MIN(due_at),
			MAX(CASE WHEN reason IS NULL AND id = `+holderOf(s.DB, "r.lane")+` THEN 1 ELSE 0 END)
		FROM (SELECT id, lane, reason, due_at FROM millrace_queue`+s.Index("millrace_queue_due")+` WHERE queue = $1 AND due_at >= $5 AND due_at <= {now} + $2
			AND (reason IS NULL OR reason = $3) ORDER BY due_at LIMIT $4) r GROUP BY lane`,
		c.Queue, c.Horizon.Microseconds(), ReasonResting, c.Limit, c.From,
	), func(rows *sql.Rows) error {
		var lane, due int64
		var n, moves int
		err := rows.Scan(&lane, &n, &due, &moves)
		firstDue = min(firstDue, due)
		if total += n; moves == 1 {
			moving, counted[lane] = append(moving, lane), n
		}
		return err
	})
	// A few long lanes reach the limit at once, and many short ones take few queries.
	for size := 4; err == nil && len(moving) > 0 && total < c.Limit; size *= 4 {
		some := moving[:min(size, len(moving))]
		moving = moving[len(some):]
		var lengths map[int64]int
		lengths, err = q.laneLengths(ctx, s, some, c.LongLane)
		for lane, length := range lengths {
			if length < c.LongLane {
				total += max(0, length-counted[lane])
			}
		}
	}
	return total, firstDue, err
}

// laneLengths counts the rows of each lane, up to limit.
func (queue) laneLengths(ctx context.Context, s sqldb.Querier, lanes sqldb.IDs, limit int) (map[int64]int, error) {
	rows := " FROM millrace_queue h" + s.Index("millrace_queue_lane") + " WHERE " + inLane(s.DB, "k.value")
	length := fmt.Sprintf("(SELECT COUNT(*) FROM (SELECT 1%s ORDER BY h.lane, h.id LIMIT %d) l)", rows, limit)
	if s.Dialect() == sqldb.MySQL { // there a derived table cannot see k
		length = fmt.Sprintf("COALESCE((SELECT %d%s LIMIT 1 OFFSET %d), (SELECT COUNT(*)%s))", limit, rows, limit-1, rows)
	}
	return pairs[int64, int](ctx, s, sqldb.Q("SELECT k.value, "+length+" FROM "+s.List(), lanes))
}

// CountUpTo counts a queue's rows, and stops at limit.
func (queue) CountUpTo(ctx context.Context, s sqldb.Querier, name string, limit int) (n int, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM (SELECT 1 FROM millrace_queue"+s.Index("millrace_queue_due")+" WHERE queue = $1 ORDER BY due_at LIMIT $2) r", name, limit), &n)
	return n, err
}
