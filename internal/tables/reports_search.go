package tables

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A Link is a column that relates messages to each other.
type Link string

// The links.
const (
	ByKey   Link = "msg_key"
	ByCause Link = "cause_id"
)

// A Hit is a message that [Linked] has found.
type Hit struct {
	// ID is bytes, so that it survives JSON.
	ID    []byte
	Topic string
	// Dead says that it was found in an open poison entry.
	Dead bool
	// At is the time of its earliest row, in microseconds.
	At int64
}

// idBeforeNewest returns the highest id in the queue that is not among so many of the newest waiting messages, or 0.
func idBeforeNewest(ctx context.Context, s sqldb.Querier, newest int) (id int64, err error) {
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE((SELECT id FROM millrace_queue WHERE "+notKeeper+" ORDER BY id DESC LIMIT 1 OFFSET $1), 0)", newest), &id)
	return id, err
}

// Linked returns the messages whose link has the value, each once: the dead ones first, and then the newest first.
// The page starts after a hit, unless that is zero. Of the queue it reads only the newest rows, because an index for this would slow every publish.
func Linked(ctx context.Context, s sqldb.Querier, link Link, value string, after Hit, newest, limit int) ([]Hit, error) {
	floor, err := idBeforeNewest(ctx, s, newest)
	if err != nil {
		return nil, err
	}
	q := sqldb.Q("", []byte(value), floor, limit, FitID(value), flag(after.Dead), after.At, after.ID, after.Topic)
	rows := fmt.Sprintf("SELECT msg_id, topic, created_at, 0 AS dead FROM millrace_history WHERE %[1]s = $1 UNION ALL "+
		"SELECT msg_id, topic, created_at, 0 FROM millrace_queue%[2]s WHERE id > $2 AND %[1]s = $1 AND (queue LIKE '%[3]s/%%' OR queue LIKE '%[4]s/%%' OR queue LIKE '%[5]s/%%')",
		link, s.Index("PRIMARY"), KindOutbox, KindPrepared, KindHandler)
	if link == ByKey {
		rows += " UNION ALL SELECT msg_id, topic, created_at, 1 FROM millrace_poison WHERE msg_key = $4 AND state = 'open'"
	}
	q.SQL = "SELECT msg_id, topic, dead, since FROM (SELECT msg_id, topic, MAX(dead) AS dead, MIN(created_at) AS since FROM (" + rows + ") r GROUP BY msg_id, topic) m"
	if after.At != 0 {
		q.SQL += " WHERE (dead, since, msg_id, topic) < ($5, $6, $7, $8)"
	}
	q.SQL += " ORDER BY dead DESC, since DESC, msg_id DESC, topic DESC LIMIT $3"
	return collect(ctx, s, q, func(rows *sql.Rows, h *Hit) error { return rows.Scan(&h.ID, &h.Topic, &h.Dead, &h.At) })
}

// HoldingMessages returns the id of the message that holds each lane. A lane that has no holder may be missing.
func HoldingMessages(ctx context.Context, s sqldb.Querier, lanes sqldb.IDs) (map[int64]string, error) {
	return pairs[int64, string](ctx, s, sqldb.Q(selectHolders(s.DB, "r.lane, COALESCE((SELECT q.msg_id FROM millrace_queue q WHERE q.id = r.holder), "+
		"(SELECT p.msg_id FROM millrace_poison p WHERE p.id = -r.holder), '')"), lanes))
}
