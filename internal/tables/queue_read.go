package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Queued describes a row for an operator.
type Queued struct {
	Queue, Topic, MessageID, Key string
	CreatedAt                    time.Time
	// DueAt is zero unless the row waits for a later time.
	DueAt time.Time
	// Parked says that it waits for an earlier message of its key.
	Leased, Parked bool
	Reason         string
	// Attempts is for [DecodeAttempts].
	Attempts []byte
	LastWait Wait
	// Message is set only by [queue.ByMessage].
	Message *message.Message
}

const queuedColumns = "queue, topic, msg_id, COALESCE(msg_key, ''), created_at, due_at, {now}, lease > 0, COALESCE(reason, ''), attempts, last_wait"

func (r *Queued) scan(rows *sql.Rows, more ...any) error {
	var dueAt, now int64
	var lastWait sql.RawBytes
	err := rows.Scan(append([]any{&r.Queue, &r.Topic, &r.MessageID, &r.Key, micros{&r.CreatedAt}, &dueAt, &now, &r.Leased, &r.Reason, &r.Attempts, &lastWait}, more...)...)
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

// ByMessage describes a message's rows in every queue, oldest first.
func (queue) ByMessage(ctx context.Context, s sqldb.Querier, id string) ([]Queued, error) {
	q := sqldb.Q("SELECT "+queuedColumns+", metadata, payload FROM millrace_queue"+s.Index("millrace_queue_msg")+" WHERE msg_id = $1 ORDER BY id LIMIT $2", []byte(id), maxPerMessage)
	return collect(ctx, s, q, func(rows *sql.Rows, r *Queued) error {
		var metadata, payload []byte
		err := r.scan(rows, &metadata, &payload)
		r.Message = decodeMessage([]byte(id), metadata, payload)
		return err
	})
}

// A Link is a column that relates messages to each other.
type Link string

// The links.
const (
	ByKey   Link = "msg_key"
	ByCause Link = "cause_id"
)

// Linked describes the rows whose link has the value, newest first. It looks only among the newest rows of the table,
// because an index for this would slow every publish.
func (queue) Linked(ctx context.Context, s sqldb.Querier, link Link, value string, among, limit int) ([]Queued, error) {
	var floor int64
	if err := s.Get(ctx, sqldb.Q("SELECT COALESCE((SELECT id FROM millrace_queue ORDER BY id DESC LIMIT 1 OFFSET $1), 0)", among), &floor); err != nil {
		return nil, err
	}
	return queuedWhere(ctx, s, "PRIMARY", "id > $1 AND "+string(link)+" = $2 ORDER BY id DESC LIMIT $3", floor, []byte(value), limit)
}

// A Listing chooses rows of one queue.
type Listing struct {
	Queue string
	// Topic is empty for all topics.
	Topic string
	// Scheduled chooses only rows that wait for the time which their publisher asked for.
	Scheduled bool
	Limit     int
}

// List describes the chosen rows, soonest first.
func (queue) List(ctx context.Context, s sqldb.Querier, l Listing) ([]Queued, error) {
	where := "queue = $1"
	if l.Scheduled {
		where += " AND due_at > {now} AND due_at < $4 AND lease <= 0 AND reason IS NULL"
	}
	if l.Topic != "" {
		where += " AND topic = $2"
	}
	return queuedWhere(ctx, s, "millrace_queue_due", where+" ORDER BY due_at, id LIMIT $3", l.Queue, l.Topic, l.Limit, never)
}

// Soonest describes the first rows of all queues. It sorts the table, so it is for tests.
func (queue) Soonest(ctx context.Context, s sqldb.Querier, limit int) ([]Queued, error) {
	return queued(ctx, s, sqldb.Q("SELECT "+queuedColumns+" FROM millrace_queue ORDER BY due_at, id LIMIT $1", limit))
}

// HasLiveLease reports whether some consumer is working on the queue.
func (queue) HasLiveLease(ctx context.Context, s sqldb.Querier, name string) (bool, error) {
	leased, err := queuedWhere(ctx, s, "millrace_queue_due", "queue = $1 AND due_at > {now} AND due_at < $2 AND lease > 0 LIMIT 1", name, never)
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
	q := sqldb.Q("SELECT queue, MIN(due_at), MAX(lease) > 0 FROM millrace_queue WHERE due_at < $1 GROUP BY queue", never)
	return collect(ctx, s, q, func(rows *sql.Rows, a *Activity) error { return rows.Scan(&a.Queue, micros{&a.NextDue}, &a.Leased) })
}
