package admin

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/poison"
)

// Summary names a message in a list. [Admin.Trace] tells the rest.
type Summary struct {
	ID    string `json:"id"`
	Topic string `json:"topic"`
	Key   string `json:"key,omitempty"`
	// State is as the place where the message was found sees it: one that is Sent may have been consumed.
	State       State     `json:"state"`
	CommittedAt time.Time `json:"committed_at,omitzero"`
}

// Waiting is a message that is still in the database's queue.
type Waiting struct {
	Summary
	Note string `json:"note,omitempty"`
	// DueAt is when it will be sent, checked or tried again, unless that is now.
	DueAt    time.Time        `json:"due_at,omitzero"`
	Attempts []poison.Attempt `json:"attempts,omitempty"`

	queue string
}

const waitingColumns = "queue, msg_id, topic, COALESCE(msg_key, ''), created_at, due_at, {now}, lease > 0, COALESCE(reason, ''), attempts, last_wait"

// scan reads waitingColumns and more. It leaves the state empty for a row that is Millrace's own errand.
func (w *Waiting) scan(rows *sql.Rows, more ...any) error {
	var (
		dueAt, now int64
		leased     bool
		reason     string
		lastWait   []byte
	)
	err := rows.Scan(append([]any{&w.queue, &w.ID, &w.Topic, &w.Key, micros{&w.CommittedAt}, &dueAt, &now, &leased, &reason, attempts{&w.Attempts}, &lastWait}, more...)...)
	if !leased && dueAt > now && dueAt != queue.Never {
		w.DueAt = time.UnixMicro(dueAt)
	}
	switch kind, _, _ := place(w.queue); {
	case kind == "prepared":
		w.State = Prepared
	case kind == "outbox" && reason != "":
		w.State, w.Note = SendFailed, "the transport's answer: "+reason
	case kind == "outbox" && !w.DueAt.IsZero():
		w.State = Scheduled
	case kind == "outbox":
		w.State = Sending
	case kind == "handler" && reason == queue.ReasonOverdue:
		w.State, w.Note = Sent, "the handler is still running after its timeout"
	case kind == "handler" && fault.IsReason(reason):
		w.State, w.Note = Postponed, reason+": "+queue.DecodeWait(lastWait).Error
	case kind == "handler" && len(w.Attempts) > 0:
		w.State = ConsumeFailed
	case kind == "handler" && leased:
		w.State, w.Note = Sent, "an instance has taken it"
	case kind == "handler":
		w.State, w.Note = Sent, "it waits in the handler's queue"
	}
	if dueAt == queue.Never {
		w.Note = "it waits for an earlier message of its key"
	}
	return err
}

func (a *Admin) waitingIn(ctx context.Context, index, where string, args ...any) ([]Waiting, error) {
	q := sqldb.Q("SELECT "+waitingColumns+" FROM millrace_queue"+a.db.Index(index)+" WHERE "+where, args...)
	return collect(ctx, a.db.Pool(), q, func(rows *sql.Rows, w *Waiting) error { return w.scan(rows) })
}
