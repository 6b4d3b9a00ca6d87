package tables

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Queue holds every waiting message: outboxes, handlers' queues, prepared messages and compensations.
//
// A row's lease is 0 if it was never claimed, -1 if it was given back, and otherwise the token of the
// consumer that has it. The lease ends at leased_until, or at the due time if that is NULL.
var Queue queue

type queue struct{}

var queueByID = sqldb.Table{Name: "millrace_queue", Key: "id"}

// never is the due time of a row that is parked behind an earlier message of its key.
const never int64 = math.MaxInt64

// Some of the reasons that a row can have. Others are a fault.Reason, or the transport's answer.
const (
	// ReasonRetry means that it waits for its next attempt.
	ReasonRetry = "retry"
	// ReasonOverdue means that it is leased, and that its run has passed its timeout.
	ReasonOverdue = "overdue"
)

// Postponement says how to put a row off. The row stays the holder of its key.
type Postponement struct {
	After time.Duration
	// Reason is a word for operators.
	Reason string
	// Attempts replaces the row's attempts, unless it is empty. Setting it also ends the row's time as a suspect, because the process lived through that attempt.
	Attempts string
	Wait     Wait
}

// Row is a message to be queued.
type Row struct {
	Queue, Topic string
	Message      *message.Message
	// Lane is the order that the row takes part in, or 0. For a negative one, see [IsDebounced].
	Lane int64
	// The row is due after the postponement, or At if that is set.
	Postponement
	At time.Time
	// Log, if set, is the id of the message's row in [History]. The queue then stores no metadata and no payload.
	Log int64

	// AmongTenants makes a handler's row that has no tenant take turns like one that has.
	AmongTenants bool

	// Direct is for the record of a direct send that has a number.
	Direct Sending

	placed bool // by a backfill
	early  bool
}

// NewRow returns a row that is due now, in its key's lane. Only an ordered consumer looks at lanes.
func NewRow(queue, topic string, msg *message.Message) Row {
	return Row{Queue: queue, Topic: topic, Message: msg, Lane: Lane(queue, topic, msg.Metadata[envelope.Key])}
}

// Schedule turns the delay that the message asks for into the row's due time. The row takes no lane, so that its key does not wait for it.
func (r *Row) Schedule() (err error) {
	if r.After, r.At, err = envelope.TakeDelay(r.Message.Metadata); r.After > 0 || !r.At.IsZero() {
		r.Lane, r.Message.Metadata[envelope.Unordered] = 0, "1"
	}
	if err != nil {
		return err
	}
	return r.debounce()
}

// content returns what the row itself stores of its message.
func (r Row) content() (metadata, payload []byte) {
	if r.Log != 0 {
		return nil, nil
	}
	return encodeMetadata(r.Message.Metadata), r.Message.Payload
}

func (r Row) storedSize() int {
	if r.Log != 0 {
		return 3 * envelope.MaxID
	}
	return envelope.Size(r.Message) + len(r.Attempts)
}

// Batches splits rows into groups that one INSERT can carry on any server.
func Batches(rows []Row) [][]Row {
	const maxRows, maxBytes = 100, 256 << 10
	var batches [][]Row
	for len(rows) > 0 {
		n, total := 0, 0
		for ; n < min(len(rows), maxRows); n++ {
			if total += rows[n].storedSize(); total > maxBytes && n > 0 {
				break
			}
		}
		batches, rows = append(batches, rows[:n]), rows[n:]
	}
	return batches
}

// Insert queues rows, in order, and wakes their consumers in this process.
func (q queue) Insert(ctx context.Context, tx *sqldb.Tx, rows ...Row) error {
	for _, batch := range Batches(rows) {
		if err := tx.Do(ctx, q.insertBatchQuery(tx.DB, batch)); err != nil {
			return err
		}
	}
	woken := map[string]bool{}
	for _, row := range rows {
		if !woken[row.Queue] {
			woken[row.Queue] = true
			tx.Wake(row.Queue)
		}
	}
	return nil
}

// InsertOne queues a row and returns its id.
func (q queue) InsertOne(ctx context.Context, tx *sqldb.Tx, row Row) (int64, error) {
	return tx.Insert(ctx, q.OrderedInsertQuery(tx.DB, row))
}

// InsertQuery is [queue.OrderedInsertQuery] for a queue that is not ordered.
func (queue) InsertQuery(rows ...Row) sqldb.Query { return insertQuery(rows, false) }

// OrderedInsertQuery is the statement that queues one of [Batches]. It meets no unique index, so it waits for nobody.
func (queue) OrderedInsertQuery(db *sqldb.DB, rows ...Row) sqldb.Query {
	return insertQuery(rows, db.Dialect() == sqldb.Postgres && slices.ContainsFunc(rows, func(r Row) bool { return r.Lane != 0 }))
}

func insertQuery(rows []Row, needsNumber bool) sqldb.Query {
	q := sqldb.Query{Args: make([]any, 0, 15*len(rows))}
	sql := append(make([]byte, 0, 200+100*len(rows)),
		"INSERT INTO millrace_queue (created_at, due_at, ready_at, queue, lane, turn, tenant, log_id, size, reason, attempts, last_wait, topic, msg_id, msg_key, cause_id, metadata, payload) "...)
	start, open, end := "VALUES ", "({now}, ", ")"
	// PostgreSQL computes a row of a list before it takes the row's id, but not the only row.
	switch {
	case !needsNumber:
	case len(rows) == 1:
		start, open, end = "SELECT ", "{now}, ", " WHERE "+numberFirst
	default:
		open = "(CASE WHEN " + numberFirst + " THEN {now} END, "
	}
	sql = append(sql, start...)
	for i, row := range rows {
		if i > 0 {
			sql = append(sql, ", "...)
		}
		due := "{now}"
		switch {
		case !row.At.IsZero():
			// A time long past must not look like a backlog.
			at := q.Arg(row.At.Add(time.Microsecond - 1).UnixMicro())
			due = "CASE WHEN " + at + " > {now} THEN " + at + " ELSE {now} END"
		case row.After > 0:
			due += " + " + q.Arg(delayMicros(row.After))
		}
		ready, tenant := due, row.tenant()
		switch {
		case row.early:
			due = q.Arg(never)
		case row.placed:
			due = placedDue
		case tenant != 0 && row.isDueNow():
			due += " - " + lineShiftSQL
		}
		sql = append(sql, open+due+", "+ready...)

		msg := row.Message
		metadata, payload := row.content()
		for _, arg := range [...]any{
			row.Queue, sqldb.OrNull(row.Lane), sqldb.OrNull(row.turn()), sqldb.OrNull(tenant), sqldb.OrNull(row.Log), envelope.Size(msg), sqldb.OrNull(row.Reason), sqldb.BytesOrNull(row.Attempts), sqldb.BytesOrNull(row.Wait.encode()),
			row.Topic, []byte(msg.UUID),
			sqldb.BytesOrNull(linkValue(msg, envelope.Key)), sqldb.BytesOrNull(linkValue(msg, envelope.Causation)),
			metadata, payload,
		} {
			if arg == nil && len(rows) == 1 { // the server has less to do, and there are only a few such statements to prepare
				sql = append(sql, ", NULL"...)
			} else {
				sql = append(append(sql, ", "...), q.Arg(arg)...)
			}
		}
		sql = append(sql, end...)
	}
	q.SQL = string(sql)
	return q
}

// insertBatchQuery passes plain rows to PostgreSQL as arrays, because it plans each length of a VALUES list again, on each connection.
func (q queue) insertBatchQuery(db *sqldb.DB, rows []Row) sqldb.Query {
	if db.Dialect() != sqldb.Postgres || len(rows) == 1 || slices.ContainsFunc(rows, func(r Row) bool { return r.Postponement != Postponement{} || !r.At.IsZero() || r.placed || r.early }) {
		return q.OrderedInsertQuery(db, rows...)
	}
	var lanes, turns, tenants, logs, sizes sqldb.Ints
	var queues, topics, ids, keys, causes, metadata, payloads sqldb.Texts
	for _, row := range rows {
		msg := row.Message
		lanes, sizes = append(lanes, row.Lane), append(sizes, int64(envelope.Size(msg)))
		queues, topics, ids = append(queues, row.Queue), append(topics, row.Topic), append(ids, msg.UUID)
		keys, causes = append(keys, linkValue(msg, envelope.Key)), append(causes, linkValue(msg, envelope.Causation))
		turns, tenants, logs = append(turns, row.turn()), append(tenants, row.tenant()), append(logs, row.Log)
		encoded, payload := row.content()
		metadata, payloads = append(metadata, string(encoded)), append(payloads, string(payload))
	}
	return sqldb.Q(`INSERT INTO millrace_queue (created_at, due_at, ready_at, lane, turn, tenant, log_id, size, queue, topic, msg_id, msg_key, cause_id, metadata, payload)
		SELECT (SELECT {now}), (SELECT {now}) - CASE WHEN tenant = 0 THEN 0 ELSE `+lineShiftSQL+` END, (SELECT {now}), NULLIF(lane, 0), NULLIF(turn, 0), NULLIF(tenant, 0), NULLIF(log, 0), size,
			convert_from(queue, 'UTF8'), convert_from(topic, 'UTF8'), id, NULLIF(key, ''), NULLIF(cause, ''), metadata, payload
		FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bytea[], $5::bytea[], $6::bytea[], $7::bytea[], $8::bytea[], $9::bytea[], $10::bigint[], $11::bigint[], $12::bigint[])
		WITH ORDINALITY AS r(lane, size, queue, topic, id, key, cause, metadata, payload, turn, log, tenant, place) WHERE `+numberFirst+` ORDER BY place`,
		lanes, sizes, queues, topics, ids, keys, causes, metadata, payloads, turns, logs, tenants)
}

func linkValue(msg *message.Message, key string) string {
	return envelope.Clip(msg.Metadata[key], envelope.MaxID)
}

// delayMicros rounds a delay up by SQLite's clock tick, so that nothing is due early.
func delayMicros(delay time.Duration) int64 { return delay.Microseconds() + 1000 }
