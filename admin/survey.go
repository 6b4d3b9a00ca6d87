package admin

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/poison"
)

// depth bounds the cost of a look at the queues. Only the index on due times comes cheap, so the
// first rows of each stretch of it are read, and the rest at most counted.
type depth struct {
	rows      int64
	countRest bool
}

var (
	thorough = depth{rows: 10_000, countRest: true}
	// glance is enough to see trouble, which is at the front of a queue.
	glance = depth{rows: 200}
)

// A stretch is one queue's rows that are due, due later (leased ones too), or parked behind their key.
type stretch struct {
	queue string
	part  int
}

const (
	due = iota
	later
	parked
)

func (s stretch) from(db *sqldb.DB, q *sqldb.Query, now time.Time) string {
	edges := [...]int64{due: 0, later: now.UnixMicro(), parked: queue.Never - 1, queue.Never}
	return " FROM millrace_queue" + db.Index("millrace_queue_due") + " WHERE queue = " + q.Arg(s.queue) +
		fmt.Sprintf(" AND due_at > %d AND due_at <= %d", edges[s.part], edges[s.part+1])
}

// A cohort is rows that wait alike.
type cohort struct {
	stretch
	topic, reason   string
	leased, delayed bool
	rows, keyed     int64
	since           time.Time
	lastFailed      int64 // a row's id, or 0
}

func (a *Admin) tallyQueues(ctx context.Context, t *tally, d depth) error {
	queues, err := a.busyQueues(ctx)
	if err != nil {
		return err
	}
	var cohorts []cohort
	for some := range slices.Chunk(queues, 50) {
		found, err := a.survey(ctx, some, t.At, d.rows)
		if err != nil {
			return err
		}
		cohorts = append(cohorts, found...)
	}

	read, failed := map[stretch]int64{}, sqldb.IDs{}
	for _, c := range cohorts {
		t.add(c)
		if read[c.stretch] += c.rows; c.lastFailed != 0 {
			failed = append(failed, c.lastFailed)
		}
	}
	for s, n := range read {
		if n < d.rows || !d.countRest {
			continue
		}
		var q sqldb.Query
		var all int64
		q.SQL = "SELECT COUNT(*)" + s.from(a.db, &q, t.At)
		if err := a.db.Pool().Get(ctx, q, &all); err != nil {
			return err
		}
		if all > n {
			t.Partial = true
			t.add(cohort{stretch: s, delayed: true, rows: all - n, since: t.At})
		}
	}
	return a.tallyErrors(ctx, t, failed)
}

// busyQueues finds handlers' queues by their rows, so that one without a subscription is seen too.
func (a *Admin) busyQueues(ctx context.Context) ([]string, error) {
	queues := []string{queue.Outbox(a.cfg.Service), queue.Prepared(a.cfg.Service)}
	prefix := queue.Handler(a.cfg.Service, "")
	for last := prefix; ; {
		next, err := sqldb.Column[string](ctx, a.db.Pool(),
			sqldb.Q("SELECT queue FROM millrace_queue"+a.db.Index("millrace_queue_due")+" WHERE queue > $1 ORDER BY queue LIMIT 1", last))
		if err != nil || len(next) == 0 || !strings.HasPrefix(next[0], prefix) {
			return queues, err
		}
		last = next[0]
		queues = append(queues, last)
	}
}

func (a *Admin) survey(ctx context.Context, queues []string, now time.Time, limit int64) ([]cohort, error) {
	var q sqldb.Query
	var selects []string
	for _, name := range queues {
		for _, part := range [...]int{due, later, parked} {
			selects = append(selects, fmt.Sprintf(`SELECT queue, %d, topic, why, leased, put_off, COUNT(*), COUNT(lane), MIN(since), COALESCE(MAX(failed), 0)
				FROM (SELECT queue, topic, lane, COALESCE(reason, '') AS why, lease > 0 AS leased, ready_at > created_at AS put_off,
					CASE WHEN reason = 'retry' THEN due_at ELSE ready_at END AS since, CASE WHEN attempts IS NOT NULL OR last_wait IS NOT NULL THEN id END AS failed
					%s ORDER BY due_at LIMIT %d) s GROUP BY queue, topic, why, leased, put_off`, part, stretch{name, part}.from(a.db, &q, now), limit))
		}
	}
	q.SQL = strings.Join(selects, " UNION ALL ")
	return collect(ctx, a.db.Pool(), q, func(rows *sql.Rows, c *cohort) error {
		return rows.Scan(&c.queue, &c.part, &c.topic, &c.reason, &c.leased, &c.delayed, &c.rows, &c.keyed, micros{&c.since}, &c.lastFailed)
	})
}

func (t *tally) add(c cohort) {
	kind, _, handler := place(c.queue)
	putOff := c.part == later && !c.leased
	for _, n := range t.counts(handler, c.topic) {
		switch {
		case kind == "prepared":
			n.Prepared += c.rows
		case c.reason == string(poison.Unroutable):
			n.Unroutable += c.rows
			n.HeldKeys += c.keyed
		case putOff && handler == "" && c.reason == "" && c.delayed:
			n.Scheduled += c.rows
		case putOff && !fault.IsReason(c.reason) && (c.reason == string(poison.Refused) || handler != "" && (c.reason != "" || c.delayed)):
			if n.Retries += c.rows; handler == "" || t.handlers[handler].Ordered {
				n.HeldKeys += c.keyed
			}
		default:
			n.Backlog += c.rows
			if fault.IsReason(c.reason) { // also while it is tried again, so that the count is steady
				if n.Postponed += c.rows; handler != "" && t.handlers[handler].Ordered {
					n.HeldKeys += c.keyed
				}
			} else if c.reason == queue.ReasonOverdue && c.part == later {
				n.Overdue += c.rows
			}
			var waited time.Duration
			if c.since.Before(t.At) {
				waited = t.At.Sub(c.since)
			}
			if n.OldestSeconds = max(n.OldestSeconds, waited.Seconds()); c.part == parked {
				n.Blocked += c.rows
			} else {
				n.lag = max(n.lag, waited)
			}
		}
	}
}

func (a *Admin) tallyErrors(ctx context.Context, t *tally, ids sqldb.IDs) error {
	if len(ids) == 0 {
		return nil
	}
	return a.db.Pool().Each(ctx, sqldb.Q(a.db.Select(queue.Rows, "r.queue, r.topic, r.attempts, r.last_wait"), ids), func(rows *sql.Rows) error {
		var name, topic string
		var failures []poison.Attempt
		var lastWait []byte
		if err := rows.Scan(&name, &topic, attempts{&failures}, &lastWait); err != nil {
			return err
		}
		if wait := queue.DecodeWait(lastWait); wait.Number > 0 {
			failures = append(failures, poison.Attempt{At: wait.At, Error: wait.Error})
		}
		if len(failures) == 0 {
			return nil
		}
		_, _, handler := place(name)
		for _, c := range t.counts(handler, topic) {
			c.failed(failures[len(failures)-1].At, failures[len(failures)-1].Error)
		}
		return nil
	})
}

// attempts scans stored attempts.
type attempts struct{ into *[]poison.Attempt }

func (a attempts) Scan(value any) error {
	var stored sql.Null[[]byte]
	err := stored.Scan(value)
	*a.into = attempt.Decode[poison.Attempt](stored.V)
	return err
}
