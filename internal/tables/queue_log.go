package tables

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// On the SQL transport, a handler's row points at the message's row in the history, and copies neither metadata nor payload.

// withLog joins the queue's row r to the row h that it points at, if any.
// On PostgreSQL a plan that was made for an empty history would go on scanning it. The subquery makes it look up each row.
func withLog(db *sqldb.DB) string {
	const match = "r.log_id IS NOT NULL AND h.msg_id = r.msg_id AND h.id = r.log_id"
	plain := " LEFT JOIN millrace_history h" + db.Index("millrace_history_msg") + " ON " + match
	return db.Pick(plain, " LEFT JOIN LATERAL (SELECT id, sent_at, large_size, metadata, payload FROM millrace_history h WHERE h.msg_id = r.msg_id AND r.log_id IS NOT NULL AND h.id + 0 = r.log_id LIMIT 1) h ON TRUE", plain)
}

// These go with [withLog]. If someone has deleted h by hand, the metadata does not parse, so the message becomes poison.
var (
	metadataOfRow = "CASE WHEN r.log_id IS NULL THEN r.metadata ELSE COALESCE(" + metadataOfSent + ", '" + envelope.LogDeleted + "') END"
	payloadOfRow  = "COALESCE(" + payloadOfSent + ", r.payload)"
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
	for ; err == nil && len(ids) > 0; ids = ids[min(len(ids), rowsPerCopy):] {
		err = db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			for _, id := range slices.Sorted(slices.Values(ids[:min(len(ids), rowsPerCopy)])) {
				if err := copyContent(ctx, tx, id); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return before, err
}

// copyContent takes two statements, because a payload may be in a keeper, and MySQL cannot read the table that it updates.
func copyContent(ctx context.Context, tx *sqldb.Tx, id int64) error {
	var metadata, payload []byte
	err := tx.Get(ctx, sqldb.Q(tx.SelectJoined(queueByID, metadataOfRow+", "+payloadOfRow, withLog(tx.DB)), sqldb.IDs{id}), &metadata, &payload)
	if errors.Is(err, sql.ErrNoRows) { // it has been handled meanwhile
		return nil
	} else if err != nil {
		return err
	}
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_queue SET metadata = $2, payload = $3, log_id = NULL WHERE id = $1 AND log_id IS NOT NULL", id, metadata, payload))
}
