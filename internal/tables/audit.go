package tables

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Audit says what operators changed. An action has one row, and one more for each message that it touched.
var Audit audit

type audit struct{}

// ActionHeal is the action of a message that the transport had lost, and that has come again.
const ActionHeal = "heal"

// Action is a row of [Audit].
type Action struct {
	// Row is the id of the row, and ID that of its action.
	Row, ID                        int64
	At                             time.Time
	Service, Actor, Action, Target string
	Messages                       int
	// Topic is set in the row of a message. So is MessageID, and also for an action on a single message.
	Topic, MessageID string
}

// MessageRef names a message.
type MessageRef struct{ Topic, ID string }

// Write records an action, or adds messages to one that has an ID already, and returns its id.
func (audit) Write(ctx context.Context, tx *sqldb.Tx, a Action, messages ...MessageRef) (id int64, err error) {
	actor, target := []byte(envelope.Text(a.Actor, 200)), []byte(envelope.Text(a.Target, 1000))
	insert := func(of int64, count int, messages ...MessageRef) sqldb.Query {
		q := sqldb.Q("", a.Service, of, actor, a.Action, target, count)
		values := make([]string, len(messages))
		for i, m := range messages {
			values[i] = "($1, $2, {now}, $3, $4, $5, $6, " + q.Arg(sqldb.OrNull(m.Topic)) + ", " + q.Arg(sqldb.BytesOrNull(envelope.Clip(m.ID, envelope.MaxID))) + ")"
		}
		q.SQL = "INSERT INTO millrace_audit (service, action_id, created_at, actor, action, target, messages, topic, msg_id) VALUES " + strings.Join(values, ", ")
		return q
	}
	if id = a.ID; id == 0 {
		id, err = tx.Insert(ctx, insert(0, len(messages), MessageRef{}))
	} else {
		err = tx.Do(ctx, sqldb.Q("UPDATE millrace_audit SET messages = messages + $2 WHERE id = $1", id, len(messages)))
	}
	for some := range slices.Chunk(messages, 100) {
		if err == nil {
			err = tx.Do(ctx, insert(id, 1, some...))
		}
	}
	return id, err
}

// List returns up to limit of the service's actions whose id is below before, newest first.
func (t audit) List(ctx context.Context, s sqldb.Querier, service string, before int64, limit int) ([]Action, error) {
	return t.read(ctx, s, sqldb.Q(" WHERE service = $1 AND action_id = 0 AND id < $2 ORDER BY id DESC LIMIT $3", service, before, limit))
}

// ByMessage returns what was done to the messages in every service, oldest first.
func (t audit) ByMessage(ctx context.Context, s sqldb.Querier, ids ...string) ([]Action, error) {
	return t.read(ctx, s, ofMessages(s.DB, s.Index("millrace_audit_msg"), "created_at, id", ids))
}

// Messages returns up to limit rows of the messages that an action touched, starting after a Row.
func (t audit) Messages(ctx context.Context, s sqldb.Querier, service string, action, after int64, limit int) ([]Action, error) {
	return t.read(ctx, s, sqldb.Q(" WHERE service = $1 AND action_id = $2 AND action_id > 0 AND id > $3 ORDER BY id LIMIT $4", service, action, after, limit))
}

func (audit) read(ctx context.Context, s sqldb.Querier, q sqldb.Query) ([]Action, error) {
	only := "(SELECT m.msg_id FROM millrace_audit m" + s.Index("millrace_audit_list") + " WHERE m.service = a.service AND m.action_id = a.id LIMIT 1)"
	q.SQL = "SELECT id, COALESCE(NULLIF(action_id, 0), id), created_at, service, actor, action, target, messages, COALESCE(topic, ''), " +
		"COALESCE(msg_id, CASE WHEN messages = 1 THEN " + only + " END, '') FROM millrace_audit a" + q.SQL
	return collect(ctx, s, q, func(rows *sql.Rows, a *Action) error {
		return rows.Scan(&a.Row, &a.ID, micros{&a.At}, &a.Service, &a.Actor, &a.Action, &a.Target, &a.Messages, &a.Topic, &a.MessageID)
	})
}

// Expire deletes the service's rows that are older than keep.
func (audit) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_audit", "created_at", service, keep)
}
