package tables

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A Part is a range of due times. Only the index on due times is cheap to read, so a survey reads each part by itself.
type Part int

// The parts.
const (
	PartDue    Part = iota
	PartLater       // leased rows too
	PartParked      // behind their key
)

// A Section is one part of one queue.
type Section struct {
	Queue string
	Part  Part
}

func (s Section) from(db *sqldb.DB, q *sqldb.Query, now time.Time) string {
	edges := [...]int64{PartDue: -never, PartLater: now.UnixMicro(), PartParked: never - 1, never}
	return " FROM millrace_queue" + db.Index("millrace_queue_due") + " WHERE queue = " + q.Arg(s.Queue) +
		fmt.Sprintf(" AND due_at > %d AND due_at <= %d", edges[s.Part], edges[s.Part+1])
}

// A Group is rows of a section that wait in the same way.
type Group struct {
	Section
	Topic, Reason string
	// Delayed says that the rows were not due when they were written.
	Leased, Delayed bool
	// Keyed is how many of the rows have a key.
	Rows, Keyed int64
	// Running says that they are long runs.
	Running bool
	// Since is when the oldest became due. For a long run it is [RunReport.BusyUntil].
	Since time.Time
	// LastFailed is the id of the newest row that has an error, or 0.
	LastFailed int64
}

// Survey groups the first rows of each section of the queues, up to limit in each.
func (queue) Survey(ctx context.Context, s sqldb.Querier, names []string, now time.Time, limit int64) (groups []Group, err error) {
	for some := range slices.Chunk(names, 50) {
		var q sqldb.Query
		var selects []string
		for _, name := range some {
			for _, part := range [...]Part{PartDue, PartLater, PartParked} {
				selects = append(selects, fmt.Sprintf(`SELECT queue, %d, topic, why, leased, put_off, COUNT(*), COUNT(lane), running, MIN(since), COALESCE(MAX(failed), 0)
					FROM (SELECT queue, topic, lane, COALESCE(reason, '') AS why, lease > 0 AS leased, ready_at > created_at AS put_off,
						`+isRunning+` AS running,
						CASE WHEN `+isRunning+` THEN busy_until WHEN reason = '%s' THEN `+trueDue+` ELSE ready_at END AS since, CASE WHEN attempts IS NOT NULL OR last_wait IS NOT NULL THEN id END AS failed
						%s ORDER BY due_at LIMIT %d) s GROUP BY queue, topic, why, leased, put_off, running`, part, ReasonRetry, Section{name, part}.from(s.DB, &q, now), limit))
			}
		}
		q.SQL = strings.Join(selects, " UNION ALL ")
		found, err := collect(ctx, s, q, func(rows *sql.Rows, g *Group) error {
			return rows.Scan(&g.Queue, &g.Part, &g.Topic, &g.Reason, &g.Leased, &g.Delayed, &g.Rows, &g.Keyed, &g.Running, micros{&g.Since}, &g.LastFailed)
		})
		if err != nil {
			return nil, err
		}
		groups = append(groups, found...)
	}
	return groups, nil
}

// CountSection counts all the rows of a section.
func (queue) CountSection(ctx context.Context, s sqldb.Querier, section Section, now time.Time) (n int64, err error) {
	var q sqldb.Query
	q.SQL = "SELECT COUNT(*)" + section.from(s.DB, &q, now)
	err = s.Get(ctx, q, &n)
	return n, err
}

// Names returns the queues that have rows and whose name starts with prefix. It reads one index entry for each.
func (queue) Names(ctx context.Context, s sqldb.Querier, prefix string) ([]string, error) {
	return distinct(ctx, s, prefix, "SELECT queue FROM millrace_queue"+s.Index("millrace_queue_due")+" WHERE queue > $1 ORDER BY queue LIMIT 1")
}

// Failed returns the ids of up to 100 rows that have an error, among the first of a section.
func (queue) Failed(ctx context.Context, s sqldb.Querier, section Section, now time.Time, first int64) (sqldb.IDs, error) {
	var q sqldb.Query
	q.SQL = fmt.Sprintf("SELECT id FROM (SELECT id, attempts IS NOT NULL OR last_wait IS NOT NULL AS failed%s ORDER BY due_at LIMIT %d) s WHERE failed LIMIT 100", section.from(s.DB, &q, now), first)
	return s.IDs(ctx, q)
}
