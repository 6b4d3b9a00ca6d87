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

// This file reads one topic from the history of every service, in the order of sending.

// These bound a page of messages. The last message may exceed the bytes.
const (
	pageRows  = 500
	pageBytes = 4 << 20
	// pageScan bounds the rows of all topics that a page looks at in each service, because no index has the topic.
	pageScan = 2000
)

// A Place is a row's position in the history of all services.
type Place struct {
	SentAt time.Time
	Row    int64
}

func (p Place) compare(other Place) int {
	return cmp.Or(p.SentAt.Compare(other.SentAt), cmp.Compare(p.Row, other.Row))
}

// A Span is a topic's part of the history.
type Span struct {
	Topic        string
	Since, Until time.Time
}

// after selects a service's rows that come after a place, up to a time. Its arguments are $1 to $4, and the topic is $5.
func (span Span) after(db *sqldb.DB, columns, service string, from Place, until time.Time) sqldb.Query {
	return sqldb.Q("SELECT h.sent_at, h.id, "+columns+" FROM millrace_history h"+db.Index("PRIMARY")+
		" WHERE h.service = $1 AND h.sent_at >= $2 AND (h.sent_at > $2 OR h.id > $3) AND h.sent_at <= $4",
		service, from.SentAt.UnixMicro(), from.Row, until.UnixMicro(), span.Topic)
}

// Page returns the next messages of the span, and where the next page begins. A page may be empty. After the last one, next is from.
// It leaves out a copy of a message that was first sent before the span.
func (t history) Page(ctx context.Context, s sqldb.Querier, span Span, from Place) (page []*message.Message, next Place, err error) {
	services, err := servicesIn(ctx, s, "millrace_history")
	if err != nil {
		return nil, from, err
	}
	if next, err = t.endOfPage(ctx, s, services, span, from); err != nil || next.compare(from) == 0 {
		return nil, from, err
	}
	type placed struct {
		Place
		msg *message.Message
	}
	var all []placed
	for _, service := range services {
		q := span.after(s.DB, "h.msg_id, "+metadataOfSent+", "+payloadOfSent, service, from, next.SentAt)
		// The sum keeps the planner on the index of ids.
		q.SQL += " AND (h.sent_at < $4 OR h.id <= " + q.Arg(next.Row) + ") AND h.topic = $5 AND (SELECT COUNT(*) FROM millrace_history x" + s.Index("millrace_history_msg") +
			" WHERE x.msg_id = h.msg_id AND x.topic = h.topic AND x.sent_at + 0 < " + q.Arg(span.Since.UnixMicro()) + ") = 0"
		found, err := collect(ctx, s, q, func(rows *sql.Rows, p *placed) error {
			var id, metadata, payload []byte
			err := rows.Scan(micros{&p.SentAt}, &p.Row, &id, &metadata, &payload)
			p.msg = decodeMessage(id, metadata, payload)
			return err
		})
		if err != nil {
			return nil, from, err
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b placed) int { return a.compare(b.Place) })
	for _, p := range all {
		page = append(page, p.msg)
	}
	return page, next, nil
}

// endOfPage reads only places and sizes.
func (history) endOfPage(ctx context.Context, s sqldb.Querier, services []string, span Span, from Place) (Place, error) {
	type sized struct {
		Place
		size sql.NullInt64 // NULL for another topic
	}
	var all []sized
	for _, service := range services {
		q := span.after(s.DB, "CASE WHEN h.topic = $5 THEN COALESCE(h.large_size, LENGTH(h.payload) + LENGTH(h.metadata)) END", service, from, span.Until)
		q.SQL += fmt.Sprintf(" ORDER BY h.sent_at, h.id LIMIT %d", pageScan)
		found, err := collect(ctx, s, q, func(rows *sql.Rows, r *sized) error { return rows.Scan(micros{&r.SentAt}, &r.Row, &r.size) })
		if err != nil {
			return from, err
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b sized) int { return a.compare(b.Place) })
	end, rows, bytes := from, 0, int64(0)
	for _, r := range all[:min(len(all), pageScan)] { // beyond that, some service may have rows that were not read
		end, rows, bytes = r.Place, rows+flag(r.size.Valid), bytes+r.size.Int64
		if rows == pageRows || bytes >= pageBytes {
			break
		}
	}
	return end, nil
}

// servicesIn returns the services of a table whose primary key begins with the service. It reads one index entry for each.
func servicesIn(ctx context.Context, s sqldb.Querier, table string) ([]string, error) {
	return distinct(ctx, s, "", "SELECT service FROM "+table+s.Index("PRIMARY")+" WHERE service > $1 ORDER BY service LIMIT 1")
}

// distinct returns a column's values that start with prefix. The query selects the first value after $1.
func distinct(ctx context.Context, s sqldb.Querier, prefix, query string, more ...any) (values []string, _ error) {
	for last := prefix; ; {
		next, err := sqldb.Column[string](ctx, s, sqldb.Q(query, append([]any{last}, more...)...))
		if err != nil || len(next) == 0 || !strings.HasPrefix(next[0], prefix) {
			return values, err
		}
		last = next[0]
		values = append(values, last)
	}
}

// Add records a message as if it had been sent that long ago. It is for tests.
func (history) Add(ctx context.Context, tx *sqldb.Tx, service, topic string, msg *message.Message, ago time.Duration) error {
	id, err := Queue.InsertOne(ctx, tx, Row{Queue: OutboxQueue(service), Topic: topic, Message: msg}) // for an id that no other row has
	if err != nil {
		return err
	}
	return tx.Do(ctx,
		sqldb.Q("INSERT INTO millrace_history (service, sent_at, created_at, id, topic, msg_id, msg_key, metadata, payload) VALUES ($1, {now} - $2, {now} - $2, $3, $4, $5, $6, $7, $8)",
			service, ago.Microseconds(), id, topic, []byte(msg.UUID), sqldb.BytesOrNull(linkValue(msg, envelope.Key)), encodeMetadata(msg.Metadata), []byte(msg.Payload)),
		sqldb.Q(tx.Delete(queueByID), sqldb.IDs{id}))
}
