package tables

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file says what became of replayed entries. It is all derived, so a handler writes nothing for it,
// and it also holds for entries that an earlier release made.

// unindexed keeps the planner off the indexes that begin with a column of names. MySQL is told its index instead.
func unindexed(db *sqldb.DB, column string) string { return db.Pick("", "'' || ", "+") + column }

// sameMessage matches an entry x for the message and handler of the entry p. Messages without an id are told apart by their payloads.
func sameMessage(db *sqldb.DB) string {
	return "x.msg_id = p.msg_id AND " + unindexed(db, "x.service") + " = p.service AND x.handler = p.handler AND x.topic = p.topic AND (LENGTH(p.msg_id) > 0 OR x.digest = p.digest)"
}

// replacement is the id of the entry that p's message got after its replay, or NULL.
// Adding 0 to the id keeps the planner on the index of messages.
func replacement(db *sqldb.DB) string {
	return "(SELECT MIN(x.id + 0) FROM millrace_poison x" + db.Index("millrace_poison_msg") + " WHERE " + sameMessage(db) +
		" AND p.state = '" + Replayed + "' AND x.id + 0 > p.id AND x.created_at >= p.resolved_at)"
}

// SetJob notes which job resolved the entries.
func (poison) SetJob(ctx context.Context, tx *sqldb.Tx, entries sqldb.IDs, job int64) error {
	return tx.Do(ctx, sqldb.Q(tx.Update(sqldb.Table{Name: "millrace_poison", Key: "id"}, "job_id = $2"), entries, job))
}

// Lineage holds the ids of what an entry is linked to, or 0.
type Lineage struct{ Replaces, ReplacedBy, Job int64 }

// Lineage returns the links of one entry. One that has expired has none.
func (poison) Lineage(ctx context.Context, s sqldb.Querier, id int64) (l Lineage, err error) {
	earlier := "(SELECT MAX(x.id + 0) FROM millrace_poison x" + s.Index("millrace_poison_msg") + " WHERE " + sameMessage(s.DB) +
		" AND x.state = '" + Replayed + "' AND x.id + 0 < p.id AND x.resolved_at + 0 <= p.created_at)"
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE("+earlier+", 0), COALESCE("+replacement(s.DB)+", 0), COALESCE(p.job_id, 0) FROM millrace_poison p WHERE p.id = $1", id),
		&l.Replaces, &l.ReplacedBy, &l.Job)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return l, err
}

// Fates counts what has become of the messages that a job replayed. Its JSON is a stored format.
type Fates struct {
	Handled     int `json:"handled"`
	FailedAgain int `json:"failed_again"`
	// Waiting includes Retrying.
	Waiting  int `json:"waiting"`
	Retrying int `json:"retrying"`
	// Unknown have left no record.
	Unknown int `json:"unknown"`
}

// Fates counts in one statement, so that a message which moves meanwhile is counted once.
func (poison) Fates(ctx context.Context, s sqldb.Querier, j Job) (Fates, error) {
	if IsSagaRequest(j.Action) {
		return Sagas.fates(ctx, s, j)
	}
	const failedAgain, retrying, waiting, handled, unknown = 1, 2, 3, 4, 5
	has := func(table, index, where string) string {
		return "(SELECT COUNT(*) FROM " + table + " x" + s.Index(index) + " WHERE x.msg_id = p.msg_id AND x.topic = p.topic AND " + where + ") > 0"
	}
	// An entry without a handler went back to the outbox, or to its checks.
	const itsQueue = "CASE WHEN p.handler = '' THEN x.queue IN ($2, $3) ELSE x.queue = %s END"
	handlerQueue := s.Pick("CONCAT($4, p.handler)", "($4::text || p.handler)", "($4 || p.handler)")
	queued := fmt.Sprintf(itsQueue, handlerQueue)
	fate := "CASE"
	for _, c := range []struct {
		fate int
		when string
	}{
		{failedAgain, replacement(s.DB) + " IS NOT NULL"},
		{handled, "(" + recordOf(s.DB, "p.msg_id", "p.service", "p.handler", "p.topic") + " AND x.outcome IS NULL) > 0"},
		{retrying, has("millrace_queue", "millrace_queue_msg", queued+" AND x.attempts IS NOT NULL")},
		{waiting, has("millrace_queue", "millrace_queue_msg", queued)},
		{handled, "p.handler = '' AND " + has("millrace_history", "millrace_history_msg", "x.sent_at + 0 >= p.resolved_at")},
		// A handler that keeps no inbox leaves only this sign: its row is gone.
		{handled, "(SELECT COUNT(*) FROM millrace_subscriptions x WHERE x.queue = " + handlerQueue + " AND x.recorded = 0) > 0"},
	} {
		fate += fmt.Sprintf(" WHEN %s THEN %d", c.when, c.fate)
	}
	n, err := pairs[int, int](ctx, s, sqldb.Q(fmt.Sprintf("SELECT %s ELSE %d END, COUNT(*) FROM millrace_poison p%s WHERE p.job_id = $1 GROUP BY 1", fate, unknown, s.Index("millrace_poison_job")),
		j.ID, OutboxQueue(j.Service), PreparedQueue(j.Service), HandlerQueue(j.Service, "")))
	return Fates{Handled: n[handled], FailedAgain: n[failedAgain], Waiting: n[waiting] + n[retrying], Retrying: n[retrying], Unknown: n[unknown]}, err
}

// HandlersOf returns the handlers of the entries that a job has resolved. That of an unsent message is "".
func (poison) HandlersOf(ctx context.Context, s sqldb.Querier, j Job) ([]string, error) {
	if IsSagaRequest(j.Action) {
		return sqldb.Column[string](ctx, s, sqldb.Q("SELECT "+sagaOfTopic(j)+" FROM millrace_audit p"+s.Index("millrace_audit_list")+" WHERE service = $1 AND action_id = $2 LIMIT 1", j.Service, j.AuditID))
	}
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT DISTINCT handler FROM millrace_poison"+s.Index("millrace_poison_job")+" WHERE job_id = $1 ORDER BY handler", j.ID))
}

// Replacements returns up to limit of the entries that replaced those which a job replayed.
func (t poison) Replacements(ctx context.Context, s sqldb.Querier, job int64, limit int) ([]Entry, error) {
	ids, err := s.IDs(ctx, sqldb.Q("SELECT "+replacement(s.DB)+" FROM millrace_poison p"+s.Index("millrace_poison_job")+
		" WHERE p.job_id = $1 AND "+replacement(s.DB)+" IS NOT NULL LIMIT $2", job, limit))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	q := sqldb.Q(" WHERE id IN (0")
	for _, id := range ids {
		q.SQL += ", " + q.Arg(id)
	}
	q.SQL += ") ORDER BY id"
	return t.read(ctx, s, q)
}
