package messages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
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
	if w.Run = a.ShowRun(row); w.Run != nil {
		w.State, w.Note = Running, w.Run.Progress()
	}
	switch cancelled := !row.Run.CancelledAt.IsZero(); {
	case w.Run != nil && cancelled:
		w.Note = "an operator has cancelled it, and the handler has not returned yet"
	case cancelled:
		w.Note = "an operator has cancelled it, and an instance will record that when it takes the message"
	case w.Run != nil && w.Run.Overdue:
		w.Note = "the handler is still running after its timeout"
	}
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

// WaitingFilter chooses messages that wait in the database. The zero value chooses the whole outbox.
type WaitingFilter struct {
	// State is empty, [Scheduled] or [Prepared].
	State State
	// Handler chooses that handler's queue instead of the outbox. It cannot be combined with State.
	Handler string
	// Troubled chooses only the messages that have failed or were postponed and wait for a later time, or that are overdue.
	Troubled bool
	// Topic and ID narrow the choice. Spaces around them do not matter, and nor does the topic's letter case.
	Topic, ID string
	// After is the [Page.Next] of the previous page.
	After string
	// Limit defaults to 100.
	Limit int
	// Reach, if it is set, is how many messages a search by Topic or Troubled reads at most, so that it answers quickly.
	// A page can then be short or empty, and still have a next one. It does not apply to prepared messages.
	Reach int
}

// scans reports whether the search must stop at its Reach. Only a filter that no index serves can read many rows.
func (l WaitingFilter) scans(in tables.Listing) bool {
	return l.Reach > 0 && (in.Topic != "" || in.Troubled) && len(in.MessageIDs) == 0 && !in.OldestFirst
}

// listed is a waiting message and its place in a list: after a poison entry, or after a row of the queue.
type listed struct {
	Waiting
	place listPlace
}

type listPlace struct {
	Entry int64
	tables.Position
}

// Waiting returns a page of waiting messages, soonest first. Prepared messages come oldest first,
// and those whose checks have run out come before the others, in the state [Dead].
func (a Admin) Waiting(ctx context.Context, l WaitingFilter) (page base.Page[Waiting], err error) {
	after, err := base.PlaceAfter[listPlace](l.After)
	if err != nil {
		return page, err
	}
	limit := base.PageSize(l.Limit)
	in := tables.Listing{
		Queue: tables.OutboxQueue(a.Config.Service), Topic: strings.TrimSpace(l.Topic), MessageIDs: spellings(l.ID),
		Scheduled: l.State == Scheduled, Troubled: l.Troubled, After: after.Position, Limit: limit + 1,
	}
	var found []listed
	switch {
	case l.State != "" && (l.Handler != "" || l.State != Scheduled && l.State != Prepared):
		return page, base.Refuse("list the scheduled messages, the prepared ones, the outbox, or one handler's queue")
	case l.Handler != "":
		in.Queue = tables.HandlerQueue(a.Config.Service, l.Handler)
	case l.State == Prepared:
		if in.Queue, in.OldestFirst = tables.PreparedQueue(a.Config.Service), true; after.Row == 0 {
			found, err = a.unresolved(ctx, in, after.Entry)
		}
	}
	if l.scans(in) {
		in.Until, err = tables.Queue.Horizon(ctx, a.DB.Pool(), in, l.Reach)
	}
	if err == nil && len(found) <= limit {
		found, err = a.appendRows(ctx, found, in)
	}
	found, page.Next = base.Cut(found, limit, func(l listed) listPlace { return l.place })
	if page.Next == "" && in.Until != (tables.Position{}) {
		page.Next = base.NextAfter(listPlace{Position: in.Until})
	}
	if page.Items = base.Convert(found, func(l listed) Waiting { return l.Waiting }); err == nil && (l.State == Prepared || l.Handler != "") {
		err = a.complete(ctx, page.Items, l.Handler)
	}
	if err == nil && len(found) == 0 && l.Handler != "" {
		_, err = a.Subscription(ctx, l.Handler) // a slip in the name must not look like an empty queue
	}
	if err != nil {
		return base.Page[Waiting]{}, fmt.Errorf("list waiting messages: %w", err)
	}
	return page, nil
}

// unresolved lists the prepared messages whose checks have run out.
func (a Admin) unresolved(ctx context.Context, in tables.Listing, after int64) (found []listed, err error) {
	ids := in.MessageIDs
	if len(ids) == 0 {
		ids = []string{""} // any
	}
	for _, id := range ids {
		entries, err := a.PoisonStore.List(ctx, poison.Filter{Reason: poison.Unresolved, Topic: in.Topic, MessageID: id, After: after, Limit: in.Limit})
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			e.Error = a.ShowError(e.Error)
			summary := Summary{ID: e.MessageID, Topic: e.Topic, Key: e.Key, State: Dead, Can: Choices{Settle: true}}
			found = append(found, listed{Waiting{Summary: summary, Note: e.Error, LastError: e.Error}, listPlace{Entry: e.ID}})
		}
	}
	return found, nil
}

func (a Admin) appendRows(ctx context.Context, found []listed, in tables.Listing) ([]listed, error) {
	rows, err := tables.Queue.List(ctx, a.DB.Pool(), in)
	if err != nil {
		return nil, err
	}
	waiting, err := a.describe(ctx, rows)
	for i, w := range waiting {
		found = append(found, listed{w, listPlace{Position: rows[i].Position}})
	}
	return found, err
}

// complete adds what a row does not say: the message's outcome at the handler, or else when it was prepared.
// A prepared message gets a newer row whenever its checks start again.
func (a Admin) complete(ctx context.Context, waiting []Waiting, handler string) error {
	logs, err := a.trace(ctx, base.Convert(waiting, func(w Waiting) string { return w.ID })...)
	for i, w := range waiting {
		l := logs[base.Touched{Topic: w.Topic, ID: w.ID}]
		waiting[i].Handlers = slices.DeleteFunc(l.summary().Handlers, func(o Outcome) bool { return o.Name(a.Config.Service) != handler })
		if handler == "" {
			waiting[i].CommittedAt = cmp.Or(l.PreparedAt, w.CommittedAt)
		}
	}
	return err
}
