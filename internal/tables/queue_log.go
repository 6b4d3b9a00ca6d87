package tables

import (
	"context"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// On the SQL transport, a handler's row points at the message's row in the history, and copies neither metadata nor payload.

// withLog joins the queue's row r to the row h that it points at, if any.
// On PostgreSQL a plan that was made for an empty history would go on scanning it. The subquery makes it look up each row.
func withLog(db *sqldb.DB) string {
	const match = "r.log_id IS NOT NULL AND h.msg_id = r.msg_id AND h.id = r.log_id"
	plain := " LEFT JOIN millrace_history h" + db.Index("millrace_history_msg") + " ON " + match
	return db.Pick(plain, " LEFT JOIN LATERAL (SELECT metadata, payload FROM millrace_history h WHERE h.msg_id = r.msg_id AND r.log_id IS NOT NULL AND h.id + 0 = r.log_id LIMIT 1) h ON TRUE", plain)
}

// These go with [withLog]. If someone has deleted h by hand, the metadata does not parse, so the message becomes poison.
const (
	metadataOfRow = "CASE WHEN r.log_id IS NULL THEN r.metadata ELSE COALESCE(h.metadata, '" + envelope.LogDeleted + "') END"
	payloadOfRow  = "COALESCE(h.payload, r.payload)"
)

// copyFromLog gives their content to the rows that point at the service's oldest rows of the history, which can then be deleted.
// It returns the time before which nothing points at the history any more.
func (queue) copyFromLog(ctx context.Context, db *sqldb.DB, service string, cutoff int64) (before int64, err error) {
	const page, rowsPerCopy = 1000, 20 // payloads can be large
	var ids sqldb.IDs
	history := " FROM millrace_history h" + db.Index("PRIMARY")
	err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		err := tx.Get(ctx, sqldb.Q("SELECT COALESCE((SELECT sent_at + 1"+history+" WHERE service = $1 AND sent_at < $2 ORDER BY sent_at LIMIT 1 OFFSET $3), $2)", service, cutoff, page), &before)
		if err == nil {
			const points = " r.msg_id = h.msg_id AND r.log_id = h.id"
			join := db.Pick(" STRAIGHT_JOIN millrace_queue r FORCE INDEX (millrace_queue_msg) ON"+points, // each of these keeps the history on the outside
				", LATERAL (SELECT id FROM millrace_queue r WHERE"+points+" OFFSET 0) r", " CROSS JOIN millrace_queue r ON"+points)
			ids, err = tx.IDs(ctx, sqldb.Q("SELECT r.id"+history+join+" WHERE h.service = $1 AND h.sent_at < $2", service, before))
		}
		return err
	})
	copied := func(column string) string {
		return column + " = (SELECT h." + column + " FROM millrace_history h" + db.Index("millrace_history_msg") + " WHERE h.msg_id = r.msg_id AND h.id + 0 = r.log_id)"
	}
	for ; err == nil && len(ids) > 0; ids = ids[min(len(ids), rowsPerCopy):] {
		some := ids[:min(len(ids), rowsPerCopy)]
		err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			return tx.Do(ctx,
				sqldb.Q(db.Update(queueByID, copied("metadata")+", "+copied("payload"))+" AND r.log_id IS NOT NULL", some),
				sqldb.Q(db.Update(queueByID, "log_id = NULL"), some))
		})
	}
	return before, err
}
