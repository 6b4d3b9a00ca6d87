package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// History holds the outbox rows that the transport has taken.
var History history

type history struct{}

// Sent is a row of [History]. A message that was sent again has several.
type Sent struct {
	Service, Topic, MessageID string
	// Row is the id that it had in the queue.
	Row int64
	// Number is set only by [FirstCopies], and is 0 if the row has none.
	Number            int64
	CreatedAt, SentAt time.Time
	// Attempts and Message are set only by [history.ByMessage].
	Attempts []byte
	Message  *message.Message

	hasKeeper bool // set only by an erasure's survey
}

// CopyFromQueue adds those of the rows that are still leased with the token. The caller then deletes those that still are.
// largest is the size of the largest row.
func (history) CopyFromQueue(ctx context.Context, tx *sqldb.Tx, service string, ids sqldb.IDs, token int64, largest int) error {
	const columns = "id, number, prev, created_at, attempts, topic, msg_id, msg_key, cause_id, metadata"
	payload := "NULL, payload"
	if largest >= largeSize { // a peer must not take a row between its copy and its keeper
		if _, err := Queue.LockLeased(ctx, tx, ids, token); err != nil {
			return err
		}
		payload = "CASE WHEN size >= $4 THEN size END, CASE WHEN size >= $4 THEN $5 ELSE payload END"
	}
	err := tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_history (service, sent_at, "+columns+", large_size, payload) "+
		tx.Select(queueByID, "$3, {now}, r."+columns+", "+payload)+" AND r.lease = $2"), ids, token, service, largeSize, []byte{}))
	if err != nil || largest < largeSize {
		return err
	}
	return keepLarge(ctx, tx, service, ids, token)
}

// ByMessage returns the messages' rows in every service, oldest first. Only a message's first row on each topic has
// the Message, and that has its payload only if there is one id.
func (history) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Sent, error) {
	q := ofMessages(s.DB, "SELECT msg_id, service, topic, created_at, sent_at, attempts, "+metadataOfSent+", "+payloadIfOne(ids, payloadOfSent)+
		" FROM millrace_history h"+s.Index("millrace_history_msg"), "sent_at", ids)
	seen := map[MessageRef]bool{}
	return collect(ctx, s, q, func(rows *sql.Rows, r *Sent) error {
		var metadata, payload []byte
		err := rows.Scan(&r.MessageID, &r.Service, &r.Topic, micros{&r.CreatedAt}, micros{&r.SentAt}, &r.Attempts, &metadata, &payload)
		if ref := (MessageRef{Topic: r.Topic, ID: r.MessageID}); !seen[ref] {
			seen[ref], r.Message = true, decodeMessage([]byte(r.MessageID), metadata, payload)
		}
		return err
	})
}

// Message returns the message of one row, or [sql.ErrNoRows].
func (history) Message(ctx context.Context, s sqldb.Querier, r Sent) (*message.Message, error) {
	var metadata, payload []byte
	err := s.Get(ctx, sqldb.Q("SELECT "+metadataOfSent+", "+payloadOfSent+" FROM millrace_history h WHERE service = $1 AND sent_at = $2 AND id = $3",
		r.Service, r.SentAt.UnixMicro(), r.Row), &metadata, &payload)
	return decodeMessage([]byte(r.MessageID), metadata, payload), err
}

// CountSteps counts the service's rows in each step of time.
func (history) CountSteps(ctx context.Context, s sqldb.Querier, service string, steps Steps) ([]int64, error) {
	return steps.count(ctx, s, "millrace_history"+s.Index("PRIMARY"), "sent_at", service)
}

// Expire deletes the service's rows that are older than keep. A message that still waits for a handler first gets its own content.
func (t history) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	now, err := db.Now(ctx)
	if err == nil { // first, so that no row is gone while healing takes that for an erasure
		err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			return Marks.Raise(ctx, tx, expiredMark(service), now.Add(-keep))
		})
	}
	for cutoff, before := now.Add(-keep).UnixMicro(), int64(0); err == nil && before != cutoff; {
		if before, err = Queue.copyFromLog(ctx, db, service, cutoff); err == nil {
			err = t.deleteBefore(ctx, db, service, before)
		}
		if err == nil {
			err = deleteKeepers(ctx, db, service, before)
		}
	}
	return err
}

// deleteBefore leaves the rows that a queue points at. With a retention of seconds, such a row can commit after [queue.copyFromLog] has looked.
func (history) deleteBefore(ctx context.Context, db *sqldb.DB, service string, before int64) error {
	return expireBefore(ctx, db, "millrace_history", "sent_at", service, before,
		" AND (SELECT COUNT(*) FROM millrace_queue r"+db.Index("millrace_queue_msg")+" WHERE r.msg_id = millrace_history.msg_id AND r.log_id = millrace_history.id) = 0")
}
