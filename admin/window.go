package admin

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Window chooses messages from the service's history. The zero value is all of it.
type Window struct {
	// Since and Until bound when they were sent. Until defaults to now.
	Since, Until time.Time
	// Topic, Handler and MessageID narrow the choice.
	Topic, Handler, MessageID string
}

// String describes the window, for the audit log.
func (w Window) String() string {
	words := describe(nil, "topic", w.Topic, "handler", w.Handler, "message", w.MessageID, "since", stamp(w.Since), "until", stamp(w.Until))
	return cmp.Or(strings.Join(words, ", "), everything)
}

// closed ends the window at the latest now, so that what is resent does not enter it.
func (a *Admin) closed(ctx context.Context, w Window) (Window, error) {
	now, err := a.db.Now(ctx)
	if w.Until.IsZero() || w.Until.After(now) {
		w.Until = now
	}
	return w, err
}

// sent is a row of the history, and the queue that it would be resent to.
type sent struct {
	at, row          int64
	topic, id, queue string
}

// history yields the first copy of each message in the window, in the order they were sent. Given a
// subscription, it yields only those that the handler should have had, and has no trace of.
func (a *Admin) history(ctx context.Context, w Window, sub *queue.Subscription) iter.Seq2[sent, error] {
	const page = 500
	// Subqueries that count are run row by row on an index. NOT EXISTS may be turned into a scan of the whole inbox.
	none := func(table, index, where string) string {
		return " AND (SELECT COUNT(*) FROM " + table + " x" + a.db.Index(index) + " WHERE x.msg_id = h.msg_id AND x.topic = h.topic AND " + where + ") = 0"
	}
	q, target, metadata := sqldb.Q("", a.cfg.Service, int64(0), int64(0), w.Until.UnixMicro()), queue.Outbox(a.cfg.Service), "NULL"
	where, since := "", w.Since
	if sub != nil {
		if target, w.Topic = sub.Queue, sub.Topic; len(sub.Tags) > 0 {
			metadata = "h.metadata"
		}
		if sub.Since.After(since) {
			since = sub.Since
		}
		handler := "x.service = " + q.Arg(sub.Service) + " AND x.handler = " + q.Arg(sub.Handler)
		where = none("millrace_inbox", "PRIMARY", handler) + none("millrace_queue", "millrace_queue_msg", "x.queue = "+q.Arg(sub.Queue)) +
			none("millrace_poison", "millrace_poison_msg", handler+" AND x.state = 'open'")
	}
	if w.Topic != "" {
		where = " AND h.topic = " + q.Arg(w.Topic) + where
	}
	if w.MessageID != "" {
		where = " AND h.msg_id = " + q.Arg([]byte(w.MessageID)) + where
	}
	// The sum keeps the planner on the index of ids.
	where += none("millrace_history", "millrace_history_msg", "x.service = h.service AND x.sent_at + 0 BETWEEN "+q.Arg(since.UnixMicro())+" AND h.sent_at - 1")
	q.SQL = fmt.Sprintf("SELECT h.sent_at, h.id, h.topic, h.msg_id, %s FROM millrace_history h WHERE h.service = $1 "+
		"AND h.sent_at >= $2 AND (h.sent_at > $2 OR h.id > $3) AND h.sent_at <= $4%s ORDER BY h.sent_at, h.id LIMIT %d", metadata, where, page)

	return func(yield func(sent, error) bool) {
		for last := (sent{at: since.UnixMicro()}); ; {
			q.Args[1], q.Args[2] = last.at, last.row
			rows, err := collect(ctx, a.db.Pool(), q, func(rows *sql.Rows, s *sent) error {
				var metadata sql.RawBytes
				err := rows.Scan(&s.at, &s.row, &s.topic, &s.id, &metadata)
				if sub == nil || len(sub.Tags) == 0 || slices.Contains(sub.Tags, envelope.Decode(nil, metadata, nil).Metadata[envelope.Tag]) {
					s.queue = target
				}
				return err
			})
			if err != nil {
				yield(sent{}, fmt.Errorf("read the history: %w", err))
				return
			}
			for _, last = range rows {
				if last.queue != "" && !yield(last, nil) {
					return
				}
			}
			if len(rows) < page {
				return
			}
		}
	}
}
