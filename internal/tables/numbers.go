package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the statements on the numbers that package heal gives to rows of the outbox. They go with a row into the history.

// The two highest bits of a number are 1 for a delayed message, and 2 for one that has its own routing key.
const firstRouted = 2 << 60

// A Numbering gives a row its number, and that of the message before it of its key.
type Numbering struct{ ID, Number, Prev int64 }

// Number stores the numbers of locked rows. With a token it also leases them, as [queue.Lease] does.
func (queue) Number(ctx context.Context, tx *sqldb.Tx, rows []Numbering, token int64, length time.Duration) error {
	if len(rows) == 0 {
		return nil
	}
	set := "number = k.given, prev = NULLIF(k.earlier, 0)"
	if token != NeverLeased {
		set += ", lease = $1, leased_until = {now} + $2"
	}
	q := sqldb.Q("", token, length.Microseconds())
	if tx.Dialect() == sqldb.Postgres {
		var ids, numbers, prevs sqldb.Ints
		for _, row := range rows {
			ids, numbers, prevs = append(ids, row.ID), append(numbers, row.Number), append(prevs, row.Prev)
		}
		q.SQL = fmt.Sprintf("UPDATE millrace_queue AS r SET %s FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[]) k(value, given, earlier) WHERE r.id = ANY(%[2]s::bigint[]) AND r.id = k.value",
			set, q.Arg(ids), q.Arg(numbers), q.Arg(prevs))
		return tx.Do(ctx, q)
	}
	var list []byte
	for _, row := range rows {
		list = fmt.Appendf(list, ",[%d,%d,%d]", row.ID, row.Number, row.Prev)
	}
	all := "[" + string(list[1:]) + "]"
	q.SQL = "UPDATE millrace_queue AS r SET " + set + " FROM (SELECT value ->> 0 AS value, value ->> 1 AS given, value ->> 2 AS earlier FROM json_each(" + q.Arg(all) + ")) k"
	if tx.Dialect() == sqldb.MySQL {
		q.SQL = "UPDATE JSON_TABLE('" + all + "', '$[*]' COLUMNS (value BIGINT PATH '$[0]', given BIGINT PATH '$[1]', earlier BIGINT PATH '$[2]')) k STRAIGHT_JOIN millrace_queue r FORCE INDEX (PRIMARY) SET " + set
	}
	q.SQL += " WHERE r.id = k.value"
	return tx.Do(ctx, q)
}

// Numbers returns the numbers of the rows that an outbox has tried to send. No index has them, so it reads the whole outbox.
func (queue) Numbers(ctx context.Context, s sqldb.Querier, name string) (sqldb.IDs, error) {
	return s.IDs(ctx, sqldb.Q("SELECT number FROM millrace_queue"+s.Index("millrace_queue_due")+" WHERE queue = $1 AND number IS NOT NULL", name))
}

// A Prev names the message before another of its key. Number is 0 if there is none, or if it has no number.
type Prev struct{ Number, SentAt int64 }

// Scan reads the two numbers from one text.
func (p *Prev) Scan(value any) (err error) {
	var text sql.NullString
	if err := text.Scan(value); err != nil || !text.Valid {
		return err
	}
	number, sentAt, _ := strings.Cut(text.String, " ")
	if p.Number, err = strconv.ParseInt(number, 10, 64); err == nil {
		p.SentAt, err = strconv.ParseInt(sentAt, 10, 64)
	}
	return err
}

// Prevs returns, for rows of the service's outbox that hold their keys, the last message of each key that was sent.
// It reads one index entry for each, and those of the delayed messages that were sent since.
func (history) Prevs(ctx context.Context, tx *sqldb.Tx, service string, ids sqldb.IDs) (map[int64]Prev, error) {
	if len(ids) == 0 {
		return map[int64]Prev{}, nil
	}
	last := "(SELECT " + tx.Pick("CONCAT(p.number, ' ', p.sent_at)", "p.number || ' ' || p.sent_at", "p.number || ' ' || p.sent_at") +
		" FROM millrace_history p" + tx.Index("millrace_history_key") + " WHERE p.msg_key = r.msg_key AND p.topic = r.topic AND p.service = $2" +
		" AND COALESCE(p.number, 0) >> 60 <> 1 ORDER BY p.msg_key DESC, p.topic DESC, p.service DESC, p.sent_at DESC, p.id DESC LIMIT 1)"
	return pairs[int64, Prev](ctx, tx.Querier, sqldb.Q(tx.Select(queueByID, "r.id, "+last), ids, service))
}

// Numbered describes a row of the history.
type Numbered struct {
	Number, SentAt, Row int64
	Topic, RoutingKey   string
	Size                int
}

func (n Numbered) compare(other Numbered) int {
	return cmp.Or(cmp.Compare(n.SentAt, other.SentAt), cmp.Compare(n.Row, other.Row))
}

func byNumber(db *sqldb.DB, columns, service string, numbers sqldb.IDs) sqldb.Query {
	from := db.Pick(db.List()+" STRAIGHT_JOIN millrace_history r FORCE INDEX (millrace_history_number) WHERE r.number = k.value AND r.service",
		"millrace_history r WHERE r.number = ANY($1::bigint[]) AND r.service || ''", db.List()+" CROSS JOIN millrace_history r WHERE r.number = k.value AND +r.service")
	return sqldb.Q("SELECT r.number, r.sent_at, r.id, r.topic, "+columns+" FROM "+from+" = $2 AND "+hasPayload("r"), numbers, service)
}

// ByNumber describes the service's rows with these numbers, oldest first.
func (history) ByNumber(ctx context.Context, s sqldb.Querier, service string, numbers sqldb.IDs) ([]Numbered, error) {
	q := byNumber(s.DB, fmt.Sprintf("COALESCE(r.large_size, LENGTH(r.payload) + LENGTH(r.metadata)), CASE WHEN r.number >= %d THEN r.metadata END", firstRouted), service, numbers)
	found, err := collect(ctx, s, q, func(rows *sql.Rows, n *Numbered) error {
		var metadata sql.RawBytes
		err := rows.Scan(&n.Number, &n.SentAt, &n.Row, &n.Topic, &n.Size, &metadata)
		if len(metadata) > 0 {
			n.RoutingKey = decodeMessage(nil, metadata, nil).Metadata[envelope.RoutingKey]
		}
		return err
	})
	slices.SortFunc(found, Numbered.compare)
	return found, err
}

// A Copy is a message that can be sent again.
type Copy struct {
	Numbered
	Message *message.Message
	Prev    Prev
}

// Copies returns the service's messages with these numbers, oldest first.
func (history) Copies(ctx context.Context, s sqldb.Querier, service string, numbers sqldb.IDs) ([]Copy, error) {
	prev := "COALESCE(r.prev, 0), COALESCE((SELECT MAX(p.sent_at + 0) FROM millrace_history p" + s.Index("millrace_history_number") + " WHERE p.number = r.prev), 0)"
	found, err := collect(ctx, s, byNumber(s.DB, "r.msg_id, r.metadata, "+payloadOf("r")+", "+prev, service, numbers), func(rows *sql.Rows, c *Copy) error {
		var id, metadata, payload []byte
		err := rows.Scan(&c.Number, &c.SentAt, &c.Row, &c.Topic, &id, &metadata, &payload, &c.Prev.Number, &c.Prev.SentAt)
		c.Message = decodeMessage(id, metadata, payload)
		return err
	})
	slices.SortFunc(found, func(a, b Copy) int { return a.compare(b.Numbered) })
	return found, err
}

// ExpiredTo returns the time before which clean-up may have deleted the service's history.
func (history) ExpiredTo(ctx context.Context, s sqldb.Querier, service string) (time.Time, error) {
	return Marks.Get(ctx, s, expiredMark(service))
}

func expiredMark(service string) string { return "expired/" + service }

// Early returns the row as one that waits outside its lane, until the message before it of its key has come. No claim sees it.
func (r Row) Early() Row {
	r.Lane, r.Postponement, r.early = 0, Postponement{}, true
	return r
}

// earlyTurn lets the index of turns find a queue's early rows.
func earlyTurn(name string) int64 { return Lane(name, "", "early") }

// An EarlyRow has no payload.
type EarlyRow struct {
	ID      int64
	Size    int
	Message *message.Message
}

// Early returns a page of a queue's early rows, by id.
func (queue) Early(ctx context.Context, tx *sqldb.Tx, name string, after int64, limit int) ([]EarlyRow, error) {
	id := tx.Pick("id", "id + 0", "id")
	q := sqldb.Q("SELECT id, size, metadata FROM millrace_queue"+tx.Index("millrace_queue_turn")+" WHERE turn = $1 AND "+id+" > $2 AND "+unindexedQueue(tx.DB)+
		" = $3 AND due_at + 0 = $4 ORDER BY turn, "+id+" LIMIT $5", earlyTurn(name), after, name, never, limit)
	return collect(ctx, tx.Querier, q, func(rows *sql.Rows, r *EarlyRow) error {
		var metadata sql.RawBytes
		err := rows.Scan(&r.ID, &r.Size, &metadata)
		r.Message = decodeMessage(nil, metadata, nil)
		return err
	})
}
