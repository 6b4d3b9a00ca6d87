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
	Service, Topic, MessageID, Key string
	// Row is the id that it had in the queue.
	Row               int64
	CreatedAt, SentAt time.Time
	// Attempts and Message are set only by [history.ByMessage].
	Attempts []byte
	Message  *message.Message
}

// CopyFromQueue adds those of the rows that are still leased with the token.
func (history) CopyFromQueue(ctx context.Context, tx *sqldb.Tx, service string, ids sqldb.IDs, token int64) error {
	const columns = "id, created_at, attempts, topic, msg_id, msg_key, cause_id, metadata, payload"
	return tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_history (service, sent_at, "+columns+") "+
		tx.Select(queueByID, "$3, {now}, r."+columns)+" AND r.lease = $2"), ids, token, service))
}

// ByMessage returns a message's rows in every service, oldest first. Only the first on each topic has the Message.
func (history) ByMessage(ctx context.Context, s sqldb.Querier, id string) ([]Sent, error) {
	q := sqldb.Q("SELECT service, topic, created_at, sent_at, attempts, metadata, payload FROM millrace_history"+s.Index("millrace_history_msg")+
		" WHERE msg_id = $1 ORDER BY sent_at LIMIT $2", []byte(id), maxPerMessage)
	seen := map[string]bool{}
	return collect(ctx, s, q, func(rows *sql.Rows, r *Sent) error {
		var metadata, payload []byte
		err := rows.Scan(&r.Service, &r.Topic, micros{&r.CreatedAt}, micros{&r.SentAt}, &r.Attempts, &metadata, &payload)
		if !seen[r.Topic] {
			seen[r.Topic], r.Message = true, decodeMessage([]byte(id), metadata, payload)
		}
		return err
	})
}

// Linked returns the rows whose link has the value, newest first.
func (history) Linked(ctx context.Context, s sqldb.Querier, link Link, value string, limit int) ([]Sent, error) {
	q := sqldb.Q("SELECT msg_id, topic, COALESCE(msg_key, ''), created_at FROM millrace_history WHERE "+string(link)+" = $1 ORDER BY sent_at DESC LIMIT $2", []byte(value), limit)
	return collect(ctx, s, q, func(rows *sql.Rows, r *Sent) error {
		return rows.Scan(&r.MessageID, &r.Topic, &r.Key, micros{&r.CreatedAt})
	})
}

// Message returns the message of one row, or [sql.ErrNoRows].
func (history) Message(ctx context.Context, s sqldb.Querier, r Sent) (*message.Message, error) {
	var metadata, payload []byte
	err := s.Get(ctx, sqldb.Q("SELECT metadata, payload FROM millrace_history WHERE service = $1 AND sent_at = $2 AND id = $3",
		r.Service, r.SentAt.UnixMicro(), r.Row), &metadata, &payload)
	return decodeMessage([]byte(r.MessageID), metadata, payload), err
}

// CountSteps counts the service's rows in each step of time.
func (history) CountSteps(ctx context.Context, s sqldb.Querier, service string, steps Steps) ([]int64, error) {
	return steps.count(ctx, s, "millrace_history"+s.Index("PRIMARY"), "sent_at", service)
}

// Expire deletes the service's rows that are older than keep.
func (history) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_history", "sent_at", service, keep)
}
