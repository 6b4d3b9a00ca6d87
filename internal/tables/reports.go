package tables

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the queries that read several tables.

// LeftOutbox reports whether a message of the service is in the history, or became poison before it was sent.
func LeftOutbox(ctx context.Context, s sqldb.Querier, service string, m MessageRef) (bool, error) {
	const match = " WHERE msg_id = $1 AND service = $2 AND topic = $3"
	var n int
	err := s.Get(ctx, sqldb.Q("SELECT (SELECT COUNT(*) FROM millrace_history"+s.Index("millrace_history_msg")+match+") + "+
		"(SELECT COUNT(*) FROM millrace_poison"+s.Index("millrace_poison_msg")+match+" AND handler = '')", []byte(m.ID), service, m.Topic), &n)
	return n > 0, err
}

// A Window chooses rows of a service's history.
type Window struct {
	Service      string
	Since, Until time.Time
	// Topic and MessageID narrow the choice, unless they are empty.
	Topic, MessageID string
	// MissedBy, if set, chooses only the messages that this handler should have had and has no trace of:
	// not in its inbox, its queue or its open poison.
	MissedBy *Subscription
	// Elsewhere says that this handler is in another database. All that it should have had is then chosen: see [Traced].
	Elsewhere bool
}

// FirstCopies yields the first row of each message in the window, in the order they were sent.
// It holds no connection between pages.
func FirstCopies(ctx context.Context, s sqldb.Querier, w Window) iter.Seq2[Sent, error] {
	const page = 500
	var tags []string
	if sub := w.MissedBy; sub != nil {
		if tags, w.Topic = sub.Tags, sub.Topic; sub.Since.After(w.Since) {
			w.Since = sub.Since
		}
	}
	type row struct {
		Sent
		wanted bool
	}
	return func(yield func(Sent, error) bool) {
		for last := (row{Sent: Sent{SentAt: w.Since}}); ; {
			rows, err := collect(ctx, s, w.pageAfter(s.DB, last.Sent, page, len(tags) > 0), func(rows *sql.Rows, r *row) error {
				var metadata sql.RawBytes
				err := rows.Scan(micros{&r.SentAt}, micros{&r.CreatedAt}, &r.Row, &r.Number, &r.Topic, &r.MessageID, &metadata)
				r.Service, r.wanted = w.Service, len(tags) == 0 || slices.Contains(tags, decodeMessage(nil, metadata, nil).Metadata[envelope.Tag])
				return err
			})
			if err != nil {
				yield(Sent{}, fmt.Errorf("read the history: %w", err))
				return
			}
			for _, last = range rows {
				if last.wanted && !yield(last.Sent, nil) {
					return
				}
			}
			if len(rows) < page {
				return
			}
		}
	}
}

func (w Window) pageAfter(db *sqldb.DB, last Sent, limit int, withMetadata bool) sqldb.Query {
	// Subqueries that count are run row by row on an index. NOT EXISTS may be turned into a scan of the whole inbox.
	none := func(table, index, where string) string {
		return " AND (SELECT COUNT(*) FROM " + table + " x" + db.Index(index) + " WHERE x.msg_id = h.msg_id AND x.topic = h.topic AND " + where + ") = 0"
	}
	q := sqldb.Q("", w.Service, last.SentAt.UnixMicro(), last.Row, w.Until.UnixMicro())
	where, metadata := "", "NULL"
	if withMetadata {
		metadata = "h.metadata"
	}
	if w.MessageID != "" {
		where += " AND h.msg_id = " + q.Arg([]byte(w.MessageID))
	}
	if w.Topic != "" {
		where += " AND h.topic = " + q.Arg(w.Topic)
	}
	if sub := w.MissedBy; sub != nil && !w.Elsewhere {
		service, handler := q.Arg(sub.Service), q.Arg(sub.Handler)
		where += " AND (" + recordOf(db, "h.msg_id", service, handler, q.Arg(sub.Topic)) + ") = 0" + none("millrace_queue", "millrace_queue_msg", "x.queue = "+q.Arg(sub.Queue)) +
			none("millrace_poison", "millrace_poison_msg", "x.service = "+service+" AND x.handler = "+handler+" AND x.state = 'open'")
	}
	// The sum keeps the planner on the index of ids.
	where += none("millrace_history", "millrace_history_msg", "x.service = h.service AND x.sent_at + 0 BETWEEN "+q.Arg(w.Since.UnixMicro())+" AND h.sent_at - 1")
	q.SQL = fmt.Sprintf("SELECT h.sent_at, h.created_at, h.id, COALESCE(h.number, 0), h.topic, h.msg_id, %s FROM millrace_history h WHERE h.service = $1 "+
		"AND h.sent_at >= $2 AND (h.sent_at > $2 OR h.id > $3) AND h.sent_at <= $4%s ORDER BY h.sent_at, h.id LIMIT %d", metadata, where, limit)
	return q
}
