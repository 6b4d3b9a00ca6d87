package tables

import (
	"context"
	"encoding/json"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file is about the leased rows whose handler has been running for long, and about cancelling.

// Cancelled is the outcome in the inbox of a message that an operator has cancelled.
const Cancelled = "cancelled"

const (
	// isRunning is false for the run of a process that has died, as soon as its lease has ended.
	isRunning = "(started_at IS NOT NULL AND lease > 0 AND due_at > {now})"
	// runIsOver goes with each end of a lease. A cancel stays.
	runIsOver = "started_at = NULL, busy_until = NULL, progress = NULL"
	// dueAfterPause lets no cancelled row hold its key for a long pause. The pause is $3.
	dueAfterPause = "due_at = CASE WHEN cancelled_at IS NULL THEN {now} + $3 ELSE {now} + 1000000 END"
	runColumns    = "CASE WHEN " + isRunning + " THEN started_at END, progress, cancelled_at"
)

// Progress is what a handler last said of its work. At is zero if it has said nothing.
type Progress struct {
	Done  int       `json:"done"`
	Total int       `json:"total"`
	Note  string    `json:"note"`
	At    time.Time `json:"at"`
}

func (p Progress) encode() string {
	if p.At.IsZero() {
		return ""
	}
	encoded, _ := json.Marshal(p) // numbers, a string and a time
	return string(encoded)
}

// Scan takes damaged progress for none.
func (p *Progress) Scan(value any) error {
	if stored, _ := value.([]byte); json.Unmarshal(stored, p) != nil {
		*p = Progress{}
	}
	return nil
}

// A Run is what operators see of a running message.
type Run struct {
	// StartedAt is zero unless the message is running. A short run is never stored.
	StartedAt time.Time
	Progress  Progress
	// CancelledAt is when an operator asked for that. The message need not be running.
	CancelledAt time.Time
}

// A RunReport is what a consumer stores of a run.
type RunReport struct {
	Run
	// BusyUntil is the end of its timeout, or else its last sign of life. The row counts as waiting only from then on.
	BusyUntil time.Time
	Overdue   bool
}

// ShowRun stores a run, and leases a row that is new. Only its first call for a run may renew the lease, so that the others change no index.
func (queue) ShowRun(ctx context.Context, tx *sqldb.Tx, id, token int64, renew time.Duration, r RunReport) error {
	q := sqldb.Q("", id, token, r.StartedAt.UnixMicro(), r.BusyUntil.UnixMicro(), sqldb.BytesOrNull(r.Progress.encode()))
	set := "started_at = $3, busy_until = $4, progress = $5"
	if renew > 0 {
		set += ", lease = $2, due_at = {now} + " + q.Arg(renew.Microseconds()) + ", " + outOfLine
	}
	if r.Overdue {
		set += ", reason = " + q.Arg(ReasonOverdue)
	}
	if !r.CancelledAt.IsZero() {
		set += ", cancelled_at = COALESCE(cancelled_at, {now})"
	}
	q.SQL = "UPDATE millrace_queue SET " + set + " WHERE id = $1 AND lease IN (0, $2)"
	return tx.Do(ctx, q)
}

// Running describes a queue's long runs, the oldest first. It looks for them among the first rows that are due later.
func (queue) Running(ctx context.Context, s sqldb.Querier, name string, among int64, limit int) ([]Queued, error) {
	ids, err := s.IDs(ctx, sqldb.Q("SELECT id FROM (SELECT id, started_at, lease, due_at FROM millrace_queue"+s.Index("millrace_queue_due")+
		" WHERE queue = $1"+dueLater+" ORDER BY due_at LIMIT $3) r WHERE "+isRunning+" ORDER BY started_at, id LIMIT $4", name, never, among, limit))
	if len(ids) == 0 {
		return nil, err
	}
	return queued(ctx, s, sqldb.Q(s.Select(queueByID, queuedColumns)+" AND "+isRunning+" ORDER BY started_at, id", ids))
}

// MarkCancelled marks a handler's rows of one message, and ends their pauses. It reports whether any was not marked yet.
func (q queue) MarkCancelled(ctx context.Context, tx *sqldb.Tx, name, topic, id string) (bool, error) {
	ids, err := q.find(ctx, tx.Querier, name, topic, id)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	marked, err := changed(tx.Exec(ctx, sqldb.Q(tx.Update(queueByID, "cancelled_at = {now}")+" AND r.cancelled_at IS NULL", ids)))
	if marked {
		_, err = q.MakeDue(ctx, tx, name, topic, id)
	}
	return marked, err
}

// AmongCancelled returns those of the rows that an operator has cancelled.
func (queue) AmongCancelled(ctx context.Context, s sqldb.Querier, ids sqldb.IDs) (sqldb.IDs, error) {
	return s.IDs(ctx, sqldb.Q(s.Select(queueByID, "r.id")+" AND r.cancelled_at IS NOT NULL", ids))
}
