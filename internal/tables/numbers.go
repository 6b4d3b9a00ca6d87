package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the statements on the numbers that package heal gives to rows of the outbox. They go with a row into the history.

// outOfOrder is the lowest number of a message that is outside the order of its key.
const outOfOrder = 1 << 60

// Number gives each row the number in the same place, unless it has one. With a token it also leases them, as [queue.Lease] does.
func (queue) Number(ctx context.Context, tx *sqldb.Tx, ids, numbers sqldb.Ints, token int64, length time.Duration) error {
	if len(ids) == 0 {
		return nil
	}
	set := "number = COALESCE(r.number, k.given)"
	if token != NeverLeased {
		set += ", lease = $3, leased_until = {now} + $4"
	}
	text := "UPDATE millrace_queue AS r SET " + set + " FROM unnest($1::bigint[], $2::bigint[]) k(value, given) WHERE r.id = ANY($1::bigint[]) AND r.id = k.value"
	q := sqldb.Q(text, ids, numbers, token, length.Microseconds())
	if tx.Dialect() != sqldb.Postgres {
		list := make([]string, len(ids))
		for i := range ids {
			list[i] = fmt.Sprintf("[%d,%d]", ids[i], numbers[i])
		}
		both := "[" + strings.Join(list, ",") + "]"
		q.SQL = tx.Pick("UPDATE JSON_TABLE('"+both+"', '$[*]' COLUMNS (value BIGINT PATH '$[0]', given BIGINT PATH '$[1]')) k STRAIGHT_JOIN millrace_queue r FORCE INDEX (PRIMARY) SET "+set, "",
			"UPDATE millrace_queue AS r SET "+set+" FROM (SELECT value ->> 0 AS value, value ->> 1 AS given FROM json_each("+q.Arg(both)+")) k") + " WHERE r.id = k.value"
	}
	return tx.Do(ctx, q)
}

// Numbers returns the numbers of the rows that an outbox has tried to send. No index has them, so it reads the whole outbox.
func (queue) Numbers(ctx context.Context, s sqldb.Querier, name string) (sqldb.IDs, error) {
	return s.IDs(ctx, sqldb.Q("SELECT number FROM millrace_queue"+s.Index("millrace_queue_due")+" WHERE queue = $1 AND number IS NOT NULL", name))
}

// A Prev names the message before another of its key. Number is 0 if there is none, or if it has no number.
type Prev struct{ Number, SentAt int64 }

// Scan reads [prevOf].
func (p *Prev) Scan(value any) error {
	var text sql.NullString
	if err := text.Scan(value); err != nil || !text.Valid {
		return err
	}
	_, err := fmt.Sscan(text.String, &p.Number, &p.SentAt)
	return err
}

// prevOf is an expression for the last message in the history that has the key and the topic of the row r. It reads one index entry.
func prevOf(db *sqldb.DB, service, and string) string {
	return "(SELECT " + db.Pick("CONCAT(p.number, ' ', p.sent_at)", "p.number || ' ' || p.sent_at", "p.number || ' ' || p.sent_at") +
		" FROM millrace_history p" + db.Index("millrace_history_key") + " WHERE p.msg_key = r.msg_key AND p.topic = r.topic AND p.service = " + service +
		fmt.Sprintf(" AND COALESCE(p.number, 0) < %d", outOfOrder) + and + " ORDER BY p.msg_key DESC, p.topic DESC, p.service DESC, p.sent_at DESC, p.id DESC LIMIT 1)"
}

// Prevs returns, for rows of the service's outbox that hold their keys, the last message of each key that was sent.
func (history) Prevs(ctx context.Context, tx *sqldb.Tx, service string, ids sqldb.IDs) (map[int64]Prev, error) {
	if len(ids) == 0 {
		return map[int64]Prev{}, nil
	}
	return pairs[int64, Prev](ctx, tx.Querier, sqldb.Q(tx.Select(queueByID, "r.id, "+prevOf(tx.DB, "$2", "")), ids, service))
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
	q := byNumber(s.DB, fmt.Sprintf("COALESCE(r.large_size, LENGTH(r.payload) + LENGTH(r.metadata)), CASE WHEN r.number >= %d THEN r.metadata END", outOfOrder), service, numbers)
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
	prev := prevOf(s.DB, "r.service", " AND p.sent_at <= r.sent_at AND (p.sent_at < r.sent_at OR p.id < r.id)")
	found, err := collect(ctx, s, byNumber(s.DB, "r.msg_id, r.metadata, "+payloadOf("r")+", "+prev, service, numbers), func(rows *sql.Rows, c *Copy) error {
		var id, metadata, payload []byte
		err := rows.Scan(&c.Number, &c.SentAt, &c.Row, &c.Topic, &id, &metadata, &payload, &c.Prev)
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
