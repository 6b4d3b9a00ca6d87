// Package queue is Millrace's one SQL queue. Outboxes, handlers' queues, prepared messages and
// compensations are all rows that are due at some time, leased in batches, and then finished or
// put off.
//
// Rows are found by state and never by an offset, because ids are not in commit order.
package queue

import (
	"context"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Rows is the queue's table.
var Rows = sqldb.Table{Name: "millrace_queue", Key: "id"}

// Never is the due time of a row that waits for its key's turn.
const Never int64 = math.MaxInt64

// Outbox names a service's outbox.
func Outbox(service string) string { return "outbox/" + service }

// Prepared names the queue of a service's undecided messages.
func Prepared(service string) string { return "prepared/" + service }

// Handler names a handler's own queue.
func Handler(service, handler string) string { return "handler/" + service + "/" + handler }

// Compensation names the queue of a handler's compensations.
func Compensation(service, handler string) string { return "compensation/" + service + "/" + handler }

// Bus names a consumer group's queue in a database that serves as a transport.
func Bus(group, name string) string { return "bus/" + group + "/" + name }

// Row is a message to be queued.
type Row struct {
	Queue, Topic string
	Message      *message.Message
	// Lane is the order that the row takes part in, or 0.
	Lane int64
	// The row is due after the postponement, or At if that is set.
	Postponement
	At time.Time
}

// NewRow returns a row that is due now, in its key's lane. Only an ordered consumer heeds lanes.
func NewRow(queue, topic string, msg *message.Message) Row {
	return Row{Queue: queue, Topic: topic, Message: msg, Lane: Lane(queue, topic, envelope.OrderKey(msg))}
}

// Size is what a message counts against a bound in bytes.
func Size(msg *message.Message) int {
	size := len(msg.UUID) + len(msg.Payload)
	for key, value := range msg.Metadata {
		size += len(key) + len(value)
	}
	return size
}

// Batches splits rows into runs that one INSERT can carry on any server.
func Batches(rows []Row) [][]Row {
	const maxRows, maxBytes = 100, 256 << 10
	var batches [][]Row
	for len(rows) > 0 {
		n, total := 0, 0
		for ; n < min(len(rows), maxRows); n++ {
			if total += Size(rows[n].Message) + len(rows[n].Attempts); total > maxBytes && n > 0 {
				break
			}
		}
		batches, rows = append(batches, rows[:n]), rows[n:]
	}
	return batches
}

// Insert queues rows, in order.
func Insert(ctx context.Context, tx *sqldb.Tx, rows ...Row) error {
	for _, batch := range Batches(rows) {
		if err := tx.Do(ctx, InsertQuery(batch...)); err != nil {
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

// InsertQuery is the statement that queues one of [Batches]. It meets no unique index, so it waits for nobody.
func InsertQuery(rows ...Row) sqldb.Query {
	q := sqldb.Query{Args: make([]any, 0, 13*len(rows))}
	sql := []byte("INSERT INTO millrace_queue (created_at, due_at, ready_at, queue, lane, size, reason, attempts, last_wait, topic, msg_id, msg_key, cause_id, metadata, payload) VALUES ")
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
			due += " + " + q.Arg(micros(row.After))
		}
		sql = append(sql, "({now}, "+due+", "+due...)

		msg := row.Message
		for _, arg := range [...]any{
			row.Queue, sqldb.OrNull(row.Lane), Size(msg), sqldb.OrNull(row.Reason), sqldb.BytesOrNull(row.Attempts), sqldb.BytesOrNull(row.Wait),
			row.Topic, []byte(msg.UUID),
			sqldb.BytesOrNull(envelope.Clip(msg.Metadata[envelope.Key], envelope.MaxID)),
			sqldb.BytesOrNull(envelope.Clip(msg.Metadata[envelope.Causation], envelope.MaxID)),
			envelope.EncodeMetadata(msg.Metadata), []byte(msg.Payload),
		} {
			sql = append(append(sql, ", "...), q.Arg(arg)...)
		}
		sql = append(sql, ')')
	}
	q.SQL = string(sql)
	return q
}

// micros rounds a delay up by SQLite's clock tick, so that nothing is due early.
func micros(delay time.Duration) int64 { return delay.Microseconds() + 1000 }
