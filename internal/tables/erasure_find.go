package tables

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"strings"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// MarkAttempts adds a digest of the message's key to the encoded attempts of an inbox record. The record outlives the
// history, so an erasure could not find it otherwise. Every release ignores the field when it decodes attempts.
func MarkAttempts(attempts, key string) string {
	rest, some := strings.CutPrefix(attempts, "[{")
	if !some || key == "" {
		return attempts
	}
	return keyMark(key) + rest
}

const keyMarkStart = `[{"key_digest":"`

// keyMark is how marked attempts begin. This is a stored format.
func keyMark(key string) string { return keyMarkStart + keyDigest(key) + `",` }

func keyDigest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%x", sum[:16])
}

// MessagesOf calls found for each row of a message with the key, in every service. No index has the keys of
// the queue, the decisions and the inbox, because that would slow every message. So it reads those tables whole.
func (erasure) MessagesOf(ctx context.Context, s sqldb.Querier, key string, found func(MessageRef)) error {
	reader := func(unpack func(string) string) func(*sql.Rows) error {
		return func(rows *sql.Rows) error {
			var topic, id string
			err := rows.Scan(&topic, &id)
			found(MessageRef{Topic: topic, ID: unpack(id)})
			return err
		}
	}
	read := reader(func(id string) string { return id })
	// The order is that of a message's way, so that one which moves meanwhile is found twice rather than never.
	clipped := []byte(envelope.Clip(key, envelope.MaxID))
	queued := walk[int64]{table: "millrace_queue", by: "id", columns: "topic, msg_id"}
	if err := queued.each(ctx, s, sqldb.Q("msg_key = $1 AND queue NOT LIKE $2", clipped, AlertQueue("%", "%")), read); err != nil {
		return err
	}
	err := s.Each(ctx, sqldb.Q("SELECT topic, msg_id FROM millrace_history"+s.Index("millrace_history_key")+" WHERE msg_key = $1 UNION ALL "+
		"SELECT topic, msg_id FROM millrace_poison"+s.Index("millrace_poison_key")+" WHERE msg_key = $2", clipped, FitID(key)), read)
	if err != nil {
		return err
	}
	if err := Answers.requestsOf(ctx, s, key, read); err != nil {
		return err
	}
	decided := walk[[]byte]{table: "millrace_decisions", by: "msg_id", columns: "topic, msg_id"}
	if err := decided.each(ctx, s, sqldb.Q(contains(s.DB, "attempts", "$1"), []byte(keyMark(key))), read); err != nil {
		return err
	}
	handled := walk[[]byte]{table: "millrace_inbox_records", by: "packed_id", columns: "(SELECT topic FROM millrace_inbox_subscribers WHERE id = subscriber), packed_id"}
	return handled.each(ctx, s, sqldb.Q("("+contains(s.DB, "attempts", "$1")+" OR SUBSTR(digest, 9, 8) = $2)", []byte(keyMark(key)), []byte(digest.KeyMark(key))), reader(unpackID))
}

// A walk reads a table along its primary key, without locks. Each statement covers a few thousand rows, however few of them match.
type walk[T int64 | []byte] struct {
	table, columns string
	// by is a column of the primary key. within, if set, fixes the columns before it, with the arguments of the condition.
	by, within string
}

func (w walk[T]) each(ctx context.Context, s sqldb.Querier, condition sqldb.Query, read func(*sql.Rows) error) error {
	const page = 5000
	var after T
	for {
		q := sqldb.Q("", condition.Args...)
		from := " FROM " + w.table + s.Index("PRIMARY") + " WHERE " + w.within + w.by + " > " + q.Arg(after)
		q.SQL = fmt.Sprintf("SELECT %s%s ORDER BY %[1]s LIMIT 1 OFFSET %[3]d", w.by, from, page-1)
		end, err := sqldb.Column[T](ctx, s, q)
		if err != nil {
			return err
		}
		if len(end) > 0 {
			after = end[0]
			from += " AND " + w.by + " <= " + q.Arg(after)
		}
		q.SQL = "SELECT " + w.columns + from + " AND " + condition.SQL
		if err := s.Each(ctx, q, read); err != nil || len(end) == 0 {
			return err
		}
	}
}
