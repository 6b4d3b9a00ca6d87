package messages

import (
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Summary names a message in a list. [Admin.Trace] tells the rest.
type Summary struct {
	ID    string `json:"id"`
	Topic string `json:"topic"`
	Key   string `json:"key,omitempty"`
	// State is that of its [Log]. In a [Waiting] it is the state in that queue alone.
	State State `json:"state"`
	// CommittedAt is when it was prepared, for a message that has not been committed.
	CommittedAt time.Time `json:"committed_at,omitzero"`
	// BlockedBy is the id of the earlier message of its key that it waits for.
	BlockedBy string  `json:"blocked_by,omitempty"`
	Can       Choices `json:"can"`
}

// Waiting is a message that is still in the database's queue.
type Waiting struct {
	Summary
	Note string `json:"note,omitempty"`
	// DueAt is when it will be sent, checked or tried again, unless that is now.
	DueAt    time.Time        `json:"due_at,omitzero"`
	Attempts []poison.Attempt `json:"attempts,omitempty"`
	// LastError is why its latest attempt or check failed, or why it was postponed.
	LastError string `json:"last_error,omitempty"`
	// Run is set while the state is [Running].
	Run *base.Run `json:"run,omitempty"`
}

// waitingOf leaves the state empty for a row that Millrace has queued for itself, such as an alert.
func (a Admin) waitingOf(row tables.Queued) Waiting {
	w := Waiting{Summary: Summary{ID: row.MessageID, Topic: row.Topic, Key: row.Key, CommittedAt: row.CreatedAt}, DueAt: row.DueAt, Attempts: a.ShowAttempts(row.Attempts)}
	row.LastWait.Error = a.ShowError(row.LastWait.Error)
	if w.LastError = row.LastWait.Error; w.LastError == "" && len(w.Attempts) > 0 {
		w.LastError = w.Attempts[len(w.Attempts)-1].Error
	}
	switch kind, _, _ := tables.SplitQueue(row.Queue); kind {
	case tables.KindPrepared:
		w.State = Prepared
	case tables.KindOutbox:
		w.State, w.Note = stateInOutbox(row)
	case tables.KindHandler:
		w.State, w.Note = stateAtHandler(row, len(w.Attempts) > 0)
	}
	if row.Parked {
		if w.Note = "it waits for an earlier message of its key"; row.Lane == 0 {
			w.Note += ", which has not come from the transport"
		}
	}
	w.Run = a.ShowRun(row)
	w.noteRun(row)
	return w
}

func stateInOutbox(row tables.Queued) (state State, note string) {
	switch {
	case row.Reason != "":
		return SendFailed, "the transport's answer: " + row.Reason
	case tables.IsDebounced(row.Lane):
		return Scheduled, "it is debounced: it is sent when its window ends, unless a later message replaces it"
	case !row.DueAt.IsZero():
		return Scheduled, ""
	}
	return Sending, ""
}

func stateAtHandler(row tables.Queued, hasFailed bool) (state State, note string) {
	switch {
	case fault.IsReason(row.Reason):
		return Postponed, row.Reason + ": " + row.LastWait.Error
	case hasFailed:
		return ConsumeFailed, ""
	case row.Leased:
		return Sent, "an instance has taken it"
	}
	return Sent, "it waits in the handler's queue"
}
