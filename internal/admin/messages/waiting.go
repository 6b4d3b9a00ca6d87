package messages

import (
	"context"
	"slices"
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
	BlockedBy string `json:"blocked_by,omitempty"`
	// Paused says that it stands still until an operator resumes forwarding or, in a [Waiting], its handler.
	Paused bool    `json:"paused,omitempty"`
	Can    Choices `json:"can"`
	// Handlers has its state at each handler, without the failures. In a [Waiting] it has only the handler whose queue that is.
	Handlers []Outcome `json:"handlers,omitempty"`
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
	// Message is set only in a [Log].
	Message *base.Message `json:"message,omitempty"`
}

// describe is the only place that says what a row of a queue means, and what can be done with it.
func (a Admin) describe(ctx context.Context, rows []tables.Queued) ([]Waiting, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	paused, err := tables.Pauses.All(ctx, a.DB.Pool())
	var holders map[int64]string
	lanes := slices.DeleteFunc(base.Convert(rows, func(row tables.Queued) int64 { return row.Lane }), func(lane int64) bool { return lane == 0 })
	if err == nil && len(lanes) > 0 {
		holders, err = tables.HoldingMessages(ctx, a.DB.Pool(), lanes)
	}
	return base.Convert(rows, func(row tables.Queued) Waiting {
		return a.waitingOf(row, holders[row.Lane], slices.Contains(paused, row.Queue))
	}), err
}

const handlerPaused = "the handler is paused"

// waitingOf leaves the state empty for a row that Millrace has queued for itself, such as an alert.
func (a Admin) waitingOf(row tables.Queued, holder string, paused bool) Waiting {
	w := Waiting{Summary: Summary{ID: row.MessageID, Topic: row.Topic, Key: row.Key, CommittedAt: row.CreatedAt}, DueAt: row.DueAt, Attempts: a.ShowAttempts(row.Attempts)}
	row.LastWait.Error = a.ShowError(row.LastWait.Error)
	if w.LastError = row.LastWait.Error; w.LastError == "" && len(w.Attempts) > 0 {
		w.LastError = w.Attempts[len(w.Attempts)-1].Error
	}
	if holder != row.MessageID {
		w.BlockedBy = holder
	}
	switch kind, service, _ := tables.SplitQueue(row.Queue); kind {
	case tables.KindPrepared:
		w.State, w.Can.Settle = Prepared, service == a.Config.Service
	case tables.KindOutbox:
		w.State, w.Note = stateInOutbox(row)
		w.Can.Cancel = row.Untouched && service == a.Config.Service
		if w.Paused = paused && !row.Leased; w.Paused {
			w.Note = "forwarding is paused"
		}
	case tables.KindHandler:
		w.State, w.Note = stateAtHandler(row, len(w.Attempts) > 0)
		if w.Paused = paused && !row.Leased; w.Paused {
			w.Note, w.DueAt = handlerPaused, time.Time{}
		}
	}
	if row.Parked && !w.Paused {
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
