package messages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// cancelWait is how long [Admin.CancelRun] waits for the result. An instance looks for cancels once a second.
	cancelWait = 5 * time.Second
	// sqlitePatience is how long a cancel waits for SQLite's write lock before it suspects the run of having it.
	sqlitePatience = 500 * time.Millisecond
)

// CancelRun ends the context of a handler that is running the message, and has the message recorded as cancelled, so that it never
// runs there again. It also takes a message that waits in the handler's queue. No compensation runs, and the message's key goes on.
//
// It waits a few seconds for the result. If the state is not yet [Cancelled] then, the note says why, and the cancel stays in force.
// If the handler has finished first, the error is [ErrRefused].
func (a Admin) CancelRun(ctx context.Context, handler, id string) (Outcome, error) {
	sub, err := a.Subscription(ctx, handler)
	if err != nil {
		return Outcome{}, err
	}
	topic, o, err := a.outcomeAt(ctx, sub, id)
	switch {
	case err != nil || o.State == Cancelled:
		return o, err
	case o.CanCancel:
		err = a.markCancelled(ctx, sub, topic, id)
	case !o.Cancelling:
		err = base.Refuse("message %q cannot be cancelled at %s: %s", id, handler, cmp.Or(o.keeps, noRow))
	}
	if err != nil {
		return o, err
	}
	return a.awaitCancel(ctx, sub, id)
}

func (a Admin) awaitCancel(ctx context.Context, sub tables.Subscription, id string) (Outcome, error) {
	for end := time.Now().Add(cancelWait); ; {
		_, o, err := a.outcomeAt(ctx, sub, id)
		switch {
		case err != nil && !errors.Is(err, base.ErrNotFound), o.State == Cancelled, o.Cancelling && time.Now().After(end):
			return o, err
		case o.CanCancel:
			return o, base.Refuse("message %q has just got a new place in the queue of %s: cancel it again", id, sub.Handler)
		case !o.Cancelling:
			note := "its run has ended, but the inbox has no record of the id, so it is not known whether the handler finished first"
			return Outcome{Service: sub.Service, Handler: sub.Handler, State: Sent, Note: note}, nil
		}
		if err := timing.Sleep(ctx, 100*time.Millisecond); err != nil {
			return o, err
		}
	}
}

const noRow = "it is not in the handler's queue. A message from a broker gets there when it has run for a few seconds"

// outcomeAt refuses a message that the handler is done with, unless it was cancelled.
func (a Admin) outcomeAt(ctx context.Context, sub tables.Subscription, id string) (topic string, o Outcome, err error) {
	logs, err := a.trace(ctx, id)
	if err != nil {
		return "", o, err
	}
	for _, l := range byTopic(logs) {
		if i := slices.IndexFunc(l.Handlers, func(o Outcome) bool { return o.Service == sub.Service && o.Handler == sub.Handler }); i >= 0 && topic != sub.Topic {
			topic, o = l.Topic, l.Handlers[i]
		}
	}
	switch o.State {
	case "":
		err = base.NotFound("handler %s has no record of message %q: it has not been sent, is still in the broker, or has expired", sub.Handler, envelope.Clip(id, 300))
	case Consumed:
		err = base.Refuse("too late: %s has handled message %q", sub.Handler, id)
	case Dead, Discarded, Compensated:
		err = base.Refuse("too late: message %q has failed at %s, and is %s", id, sub.Handler, o.State)
	}
	return topic, o, err
}

func (a Admin) markCancelled(ctx context.Context, sub tables.Subscription, topic, id string) error {
	if backfills, err := tables.Backfills.UnderWay(ctx, a.DB.Pool()); err != nil {
		return err
	} else if slices.ContainsFunc(backfills, func(b tables.Backfill) bool { return b.Queue == sub.Queue }) { // it writes rows anew
		return base.Refuse("%s runs nothing until its backfill is done: cancel the message then", sub.Handler)
	}
	local := slices.DeleteFunc(queue.LocalRuns(a.DB, id), func(r queue.LocalRun) bool { return r.Queue != sub.Queue })
	interrupt := func() {
		for _, r := range local {
			r.Cancel()
		}
	}
	defer time.AfterFunc(sqlitePatience, interrupt).Stop() // the mark is next in line for the lock by then
	if len(local) == 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, sqldb.Timeout)
		defer cancel()
	}
	err := a.Change(ctx, &base.Record{Action: actionCancelRun, Target: "handler " + sub.Handler}, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		if marked, err := tables.Queue.MarkCancelled(ctx, tx, sub.Queue, topic, id); err != nil || !marked && len(local) == 0 {
			return nil, cmp.Or(err, base.ErrAlreadyDone)
		}
		return []base.Touched{{Topic: topic, ID: id}}, nil
	})
	if err == nil {
		interrupt()
	} else if a.DB.Dialect() == sqldb.SQLite {
		err = fmt.Errorf("%w (SQLite has one writer: if a handler's transaction has the lock, cancel that run in a console inside its own process)", err)
	}
	return err
}

const actionCancelRun = "cancel_run"

// withLocalRuns adds what this process knows and cannot store: see [queue.LocalRuns].
func (t *tracer) withLocalRuns(rows []tables.Queued) []tables.Queued {
	for _, r := range queue.LocalRuns(t.DB, t.ids...) {
		i := slices.IndexFunc(rows, func(row tables.Queued) bool { return row.Queue == r.Queue && row.MessageID == r.MessageID })
		if i >= 0 {
			r.Run.CancelledAt = cmp.Or(rows[i].Run.CancelledAt, r.Run.CancelledAt)
			rows[i].Run = r.Run
		} else if r.Message != nil {
			rows = append(rows, r.Queued)
		}
	}
	return rows
}

// noteRow says whether the handler's row can be cancelled. The row that is running goes before a copy that waits.
func (o *Outcome) noteRow(w Waiting, row tables.Queued, ours bool) {
	if o.Run != nil && w.Run == nil {
		return
	}
	o.State, o.Note, o.BlockedBy, o.Paused, o.NextAt, o.Run = w.State, w.Note, w.BlockedBy, w.Paused, w.DueAt, w.Run
	switch call, _ := envelope.ParseCall(row.Message.Metadata[envelope.SagaCall]); {
	case row.Topic == envelope.SagaTopic(o.Service, o.Handler):
		o.keeps = "it is a reply or a timer of a saga, which would wait for it for ever"
	case row.Topic == envelope.AnswerTopic(o.Service):
		o.keeps = "it is the answer to a request, whose callers would never learn its outcome"
	case call.Undo > 0:
		o.keeps = "it undoes a step of a saga, which would be stuck without it"
	case row.Parked && row.Lane == 0: // it gets a new row
		o.keeps = w.Note
	}
	o.Cancelling = !row.Run.CancelledAt.IsZero()
	o.CanCancel = ours && !o.Cancelling && o.keeps == "" && row.MessageID != ""
}
