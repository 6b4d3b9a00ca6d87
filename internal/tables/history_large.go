package tables

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// A large payload is not copied to the history, because the database would write all of it again.
// It stays where it was published: the outbox's row becomes its keeper, which has no message id, and is in a queue that nobody reads.
// A keeper is deleted with the row of the history that has the same id, or soon after it.

const (
	// largeSize is where the copy begins to cost far more than a keeper.
	largeSize = 64 << 10
	// keeperLease is even, so it is no consumer's token. No statement that was meant for the outbox's row can change its keeper.
	keeperLease = "2"
	// keeperDue is added to the time of sending, so that a keeper is never due, and the oldest comes first.
	keeperDue = "4611686018427387904"
	notKeeper = "lease <> " + keeperLease
)

func keeperQueue(service string) string { return "sent/" + service }

func fromKeeperOf(h string) string {
	return " FROM millrace_queue p WHERE p.id = " + h + ".id AND p.due_at - " + keeperDue + " = " + h + ".sent_at"
}

// hasPayload is the SQL for: h, a row of the history, has a payload. It has none if someone has deleted its keeper by hand.
func hasPayload(h string) string {
	return "(" + h + ".large_size IS NULL OR (SELECT COUNT(*)" + fromKeeperOf(h) + ") > 0)"
}

// payloadOf is an expression for the payload of h, a row of the history.
func payloadOf(h string) string {
	return "CASE WHEN " + h + ".large_size IS NULL THEN " + h + ".payload ELSE (SELECT p.payload" + fromKeeperOf(h) + ") END"
}

// These are the content of the history's row h. Without a payload, the metadata does not parse.
var (
	payloadOfSent  = payloadOf("h")
	metadataOfSent = "CASE WHEN " + hasPayload("h") + " THEN h.metadata ELSE '" + envelope.LogDeleted + "' END"
)

// keepLarge makes keepers of those rows whose payload tx has left out of the history.
func keepLarge(ctx context.Context, tx *sqldb.Tx, service string, ids sqldb.IDs, token int64) error {
	sentAt, err := pairs[int64, int64](ctx, tx.Querier, sqldb.Q(tx.Select(queueByID, "r.id, (SELECT MAX(h.sent_at + 0) FROM millrace_history h"+tx.Index("millrace_history_msg")+
		" WHERE h.msg_id = r.msg_id AND h.id + 0 = r.id)")+" AND r.lease = $2 AND r.size >= $3", ids, token, largeSize))
	if err != nil || len(sentAt) == 0 {
		return err
	}
	// One statement has copied them all, so they have one time.
	large := sqldb.IDs(slices.Collect(maps.Keys(sentAt)))
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, "queue = $3, lease = "+keeperLease+", due_at = "+keeperDue+" + $4, lane = NULL, number = NULL, reason = NULL, attempts = NULL, last_wait = NULL, "+
		"msg_id = $5, msg_key = NULL, cause_id = NULL, metadata = $5, "+outOfLine)+" AND r.lease = $2", large, token, keeperQueue(service), sentAt[large[0]], []byte{}))
}

func deleteKeeperQuery(of Sent) sqldb.Query {
	return sqldb.Q("DELETE FROM millrace_queue WHERE id = $1 AND due_at - "+keeperDue+" = $2", of.Row, of.SentAt.UnixMicro())
}

// deleteKeepers deletes the service's keepers from before that time whose row of the history has gone.
func deleteKeepers(ctx context.Context, db *sqldb.DB, service string, before int64) error {
	const batch = 10
	for {
		var ids sqldb.IDs
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
			ids, err = tx.IDs(ctx, sqldb.Q("SELECT id FROM millrace_queue p"+tx.Index("millrace_queue_due")+" WHERE queue = $1 AND due_at < "+keeperDue+" + $2 AND "+
				"(SELECT COUNT(*) FROM millrace_history h WHERE h.service = $3 AND h.sent_at = p.due_at - "+keeperDue+" AND h.id = p.id) = 0 ORDER BY due_at LIMIT $4",
				keeperQueue(service), before, service, batch))
			if err != nil || len(ids) == 0 {
				return err
			}
			return tx.Do(ctx, sqldb.Q(tx.Delete(queueByID), ids))
		})
		if err != nil || len(ids) < batch {
			return err
		}
	}
}
