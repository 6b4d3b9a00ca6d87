package tables

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Queued describes a row for an operator.
type Queued struct {
	Queue, Topic, MessageID, Key string
	Position                     Position
	Lane                         int64
	CreatedAt                    time.Time
	// DueAt is zero unless the row waits for a later time.
	DueAt time.Time
	// Parked says that it waits for an earlier message of its key.
	Leased, Parked bool
	// Untouched says that it was never claimed, and is in no key's order. Only such a row can be cancelled.
	Untouched bool
	Reason    string
	// Attempts is for [DecodeAttempts].
	Attempts []byte
	LastWait Wait
	Run      Run
	// Message is set only by [queue.ByMessage].
	Message *message.Message
}

const queuedColumns = "id, COALESCE(lane, 0), queue, topic, msg_id, COALESCE(msg_key, ''), created_at, due_at, {now}, lease, COALESCE(reason, ''), attempts, last_wait, " + runColumns

func (r *Queued) scan(rows *sql.Rows, more ...any) error {
	var dueAt, now, lease int64
	var lastWait sql.RawBytes
	err := rows.Scan(append([]any{&r.Position.Row, &r.Lane, &r.Queue, &r.Topic, &r.MessageID, &r.Key, micros{&r.CreatedAt}, &dueAt, &now, &lease, &r.Reason, &r.Attempts, &lastWait,
		micros{&r.Run.StartedAt}, &r.Run.Progress, micros{&r.Run.CancelledAt}}, more...)...)
	r.Position.Due, r.Leased, r.Untouched = dueAt, lease > 0, lease == 0 && r.Lane <= 0
	if r.LastWait, r.Parked = decodeWait(lastWait), dueAt == never; !r.Leased && !r.Parked && dueAt > now {
		r.DueAt = time.UnixMicro(dueAt)
	}
	return err
}

func queued(ctx context.Context, s sqldb.Querier, q sqldb.Query) ([]Queued, error) {
	return collect(ctx, s, q, func(rows *sql.Rows, r *Queued) error { return r.scan(rows) })
}

func queuedWhere(ctx context.Context, s sqldb.Querier, index, where string, args ...any) ([]Queued, error) {
	return queued(ctx, s, sqldb.Q("SELECT "+queuedColumns+" FROM millrace_queue"+s.Index(index)+" WHERE "+where, args...))
}

// ByID describes the listed rows.
func (queue) ByID(ctx context.Context, s sqldb.Querier, ids sqldb.IDs) ([]Queued, error) {
	return queued(ctx, s, sqldb.Q(s.Select(queueByID, queuedColumns), ids))
}

// ByMessage describes the messages' rows in every queue, oldest first. It reads payloads only if there is one id.
func (queue) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Queued, error) {
	q := ofMessages(s.DB, "SELECT "+queuedColumns+", metadata, payload FROM (SELECT r.id, r.lane, r.queue, r.topic, r.msg_id, r.msg_key, r.created_at, r.due_at, r.lease, r.reason, r.attempts, r.last_wait, r.started_at, r.progress, r.cancelled_at, "+
		metadataOfRow+" AS metadata, "+payloadIfOne(ids, payloadOfRow)+" AS payload FROM millrace_queue r"+s.Index("millrace_queue_msg")+withLog(s.DB)+") q", "id + 0", ids)
	return collect(ctx, s, q, func(rows *sql.Rows, r *Queued) error {
		var metadata, payload []byte
		err := r.scan(rows, &metadata, &payload)
		r.Message = decodeMessage([]byte(r.MessageID), metadata, payload)
		return err
	})
}

// A Position is where a row stands in its queue.
type Position struct{ Due, Row int64 }

// A Listing chooses rows of one queue.
type Listing struct {
	Queue string
	// Topic, in any letter case, and MessageIDs narrow the choice, unless they are empty.
	Topic      string
	MessageIDs []string
	// Scheduled chooses only rows that wait for the time which their publisher asked for.
	// Troubled chooses only rows that were put off for some reason, or are overdue.
	Scheduled, Troubled bool
	// OldestFirst sorts the whole queue, so use it only on a short one. Otherwise the soonest come first.
	OldestFirst bool
	// After is the last row of the previous page. Until, unless it is zero, is the last row to read.
	After, Until Position
	Limit        int
}

// The parts of a listing's query that its index answers. They use the arguments of [Listing.query].
const (
	dueLater      = " AND due_at > {now} AND due_at < $2"
	afterPosition = " AND due_at >= $3 AND (due_at > $3 OR id + 0 > $4)"
)

func (l Listing) query() sqldb.Query {
	from := l.After.Due
	if l.After == (Position{}) {
		from = -never
	}
	return sqldb.Q("", l.Queue, never, from, l.After.Row, l.Limit)
}

func soonestFirst(s sqldb.Querier) string { return " ORDER BY due_at, " + s.Pick("id", "id + 0", "id") }

// Horizon returns an Until with which the listing reads only so many rows. It is zero if there are no more than that.
func (queue) Horizon(ctx context.Context, s sqldb.Querier, l Listing, rows int) (Position, error) {
	where := "queue = $1" + afterPosition
	if l.Scheduled || l.Troubled {
		where += dueLater
	}
	l.Limit = rows - 1
	q := sqldb.Q("SELECT due_at, id FROM millrace_queue"+s.Index("millrace_queue_due")+" WHERE "+where+soonestFirst(s)+" LIMIT 2 OFFSET $5", l.query().Args...)
	last, err := collect(ctx, s, q, func(rows *sql.Rows, p *Position) error { return rows.Scan(&p.Due, &p.Row) })
	if len(last) < 2 {
		return Position{}, err
	}
	return last[0], err
}

// List describes the chosen rows.
func (queue) List(ctx context.Context, s sqldb.Querier, l Listing) ([]Queued, error) {
	q := l.query()
	index, where := "millrace_queue_due", "queue = $1"
	if len(l.MessageIDs) > 0 {
		ids := q.Arg(sqldb.Texts(l.MessageIDs))
		index, where = "millrace_queue_msg", unindexedQueue(s.DB)+" = $1 AND msg_id "+s.Pick("IN ("+ids+")", "= ANY("+ids+"::bytea[])", "IN ("+ids+")")
	}
	if l.Scheduled {
		where += dueLater + " AND lease <= 0 AND reason IS NULL"
	}
	if l.Troubled {
		where += dueLater + " AND reason IS NOT NULL"
	}
	if l.Topic != "" {
		where += " AND " + s.Pick("CAST(LOWER(CONVERT(topic USING latin1)) AS BINARY)", "LOWER(topic)", "LOWER(topic)") + " = " + q.Arg(strings.ToLower(l.Topic))
	}
	if l.Until != (Position{}) {
		due := q.Arg(l.Until.Due)
		where += " AND due_at <= " + due + " AND (due_at < " + due + " OR id + 0 <= " + q.Arg(l.Until.Row) + ")"
	}
	if l.OldestFirst {
		where += " AND id + 0 > $4 ORDER BY id + 0"
	} else {
		where += afterPosition + soonestFirst(s)
	}
	return queuedWhere(ctx, s, index, where+" LIMIT $5", q.Args...)
}

// Soonest describes the first rows of all queues. It sorts the table, so it is for tests.
func (queue) Soonest(ctx context.Context, s sqldb.Querier, limit int) ([]Queued, error) {
	return queued(ctx, s, sqldb.Q("SELECT "+queuedColumns+" FROM millrace_queue WHERE "+notKeeper+" ORDER BY due_at, id LIMIT $1", limit))
}

// HasLiveLease reports whether some consumer is working on the queue.
func (queue) HasLiveLease(ctx context.Context, s sqldb.Querier, name string) (bool, error) {
	leased, err := queuedWhere(ctx, s, "millrace_queue_due", "queue = $1 AND due_at < $2 AND lease > 0 AND NOT ("+claimable+") LIMIT 1", name, never)
	return len(leased) > 0, err
}

// Count counts a queue's rows.
func (queue) Count(ctx context.Context, s sqldb.Querier, name string) (n int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM millrace_queue WHERE queue = $1", name), &n)
	return n, err
}

// Activity sums up the rows of a queue that are not parked.
type Activity struct {
	Queue   string
	NextDue time.Time
	Leased  bool
}

// Activities returns the activity of each queue that has any. It reads the whole table, so it is for tests.
func (queue) Activities(ctx context.Context, s sqldb.Querier) ([]Activity, error) {
	// A tenant's next start gets the tick that every delay has.
	due := "CASE WHEN due_at >= 0 THEN due_at WHEN " + nextStartOf("r.tenant") + " > {now} THEN " + nextStartOf("r.tenant") + " + 1000 ELSE 0 END"
	q := sqldb.Q("SELECT queue, MIN(COALESCE(leased_until, "+due+")), MAX(lease) > 0 FROM millrace_queue r WHERE due_at < $1 AND "+notKeeper+" GROUP BY queue", never)
	return collect(ctx, s, q, func(rows *sql.Rows, a *Activity) error { return rows.Scan(&a.Queue, micros{&a.NextDue}, &a.Leased) })
}
