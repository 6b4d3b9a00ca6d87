package tables

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// firstDirectID is far above every id of the queue, so no queue row points at the record of a direct send.
const firstDirectID = 1 << 62

var (
	// A process counts up from a random id. That keeps its sends in order when the clock has not moved between them.
	directBase  = firstDirectID + rand.Int64N(1<<61)
	directCount atomic.Int64
)

// AddDirect records messages that the transport has taken without the outbox. The rows are one of [Batches] for the
// service's outbox, and began has the time at which the send of each began.
//
// The record comes after the send, so others may have missed it. A message that has been erased since is not
// recorded. One that a new handler's backfill has missed goes into the outbox, which sends it again and records it.
func (history) AddDirect(ctx context.Context, tx *sqldb.Tx, service string, rows []Row, began []time.Time) error {
	if _, err := Erasure.Hold(ctx, tx); err != nil {
		return err
	}
	ages, err := agesOfClosings(ctx, tx, rows)
	if err != nil {
		return err
	}
	var insert sqldb.Query
	var values []string
	var again []Row
	var sent []Sending
	for i, row := range rows {
		msg, age := row.Message, time.Since(began[i]).Microseconds()
		closedSince := func(id string) bool {
			closed, ok := ages[MessageRef{Topic: row.Topic, ID: id}]
			return ok && closed <= age+1000 && !tx.Frozen() // SQLite's clock ticks in milliseconds, and a test harness's stands still
		}
		switch {
		case closedSince(msg.UUID):
		case closedSince(""):
			again = append(again, row)
		default:
			sent = append(sent, row.Direct)
			values = append(values, fmt.Sprintf("({now}, {now} - %s, %s, %s, %s, %s, %s, %s, %s, %s)",
				insert.Arg(age), insert.Arg(sqldb.OrNull(row.Direct.Number)), insert.Arg(service), insert.Arg(directBase+directCount.Add(1)), insert.Arg(row.Topic), insert.Arg([]byte(msg.UUID)),
				insert.Arg(sqldb.BytesOrNull(linkValue(msg, envelope.Causation))), insert.Arg(encodeMetadata(msg.Metadata)), insert.Arg([]byte(msg.Payload))))
		}
	}
	if err := Queue.Insert(ctx, tx, again...); err != nil || len(values) == 0 {
		return err
	}
	// There is no key, because a message with one goes by the outbox.
	insert.SQL = "INSERT INTO millrace_history (sent_at, created_at, number, service, id, topic, msg_id, cause_id, metadata, payload) VALUES " + strings.Join(values, ", ")
	if err := tx.Do(ctx, insert); err != nil {
		return err
	}
	return Receipts.Add(ctx, tx, service, sent)
}

// agesOfClosings returns how many microseconds ago each of the messages was last erased. Under an
// empty id, it has the same for the last time that a backfill of the topic fixed which rows it copies.
func agesOfClosings(ctx context.Context, tx *sqldb.Tx, rows []Row) (map[MessageRef]int64, error) {
	ids := sqldb.Texts{""} // a list must not be empty
	for _, row := range rows {
		ids = append(ids, row.Message.UUID)
	}
	q := sqldb.Q("SELECT topic, msg_id, {now} - created_at AS age FROM millrace_audit"+tx.Index("millrace_audit_msg")+" WHERE "+among(tx.DB, "msg_id")+" AND action = $2 UNION ALL "+
		"SELECT s.topic, NULL, {now} - b.until_at FROM millrace_backfills b JOIN millrace_subscriptions s ON s.queue = b.queue WHERE b.until_at IS NOT NULL ORDER BY age DESC", ids, ActionErase)
	ages := map[MessageRef]int64{}
	return ages, tx.Each(ctx, q, func(found *sql.Rows) error {
		var topic string
		var id []byte
		var age int64
		err := found.Scan(&topic, &id, &age)
		ages[MessageRef{Topic: topic, ID: string(id)}] = age
		return err
	})
}

// CheckDirect fails if the server does not allow [history.AddDirect].
func (t history) CheckDirect(ctx context.Context, tx *sqldb.Tx) error {
	if err := insertNothing(ctx, tx.Querier, "millrace_history", "service"); err != nil {
		return err
	}
	if err := insertNothing(ctx, tx.Querier, "millrace_receipts", "service"); err != nil {
		return err
	}
	return t.AddDirect(ctx, tx, "", nil, nil)
}
