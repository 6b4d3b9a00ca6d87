package messages

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// tracer reads each table's part of a message's story. A later part overrides the state of an earlier one.
type tracer struct {
	Admin
	ids  []string
	logs map[base.Touched]*Log
}

// idsPerQuery keeps a statement within every server's limit on arguments.
const idsPerQuery = 500

// Records reads what the tables say of messages. With more than one id it leaves out the payloads and attempts of poison entries.
func Records(ctx context.Context, s *base.Scope, ids ...string) (map[base.Touched]*Log, error) {
	t := &tracer{Admin: Admin{s}, logs: map[base.Touched]*Log{}}
	for t.ids = range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), idsPerQuery) {
		// The order is that of a message's way, so that one which moves meanwhile is seen twice rather than never.
		for _, read := range []func(context.Context) error{t.decisions, t.waiting, t.history, t.entries, t.inbox, t.audit} {
			if err := read(ctx); err != nil {
				return nil, err
			}
		}
	}
	return t.logs, nil
}

func (t *tracer) log(topic, id string) *Log {
	ref := base.Touched{Topic: topic, ID: id}
	t.logs[ref] = cmp.Or(t.logs[ref], &Log{ID: id, Topic: topic, Handlers: []Outcome{}, Actions: []Action{}})
	return t.logs[ref]
}

func (l *Log) outcome(service, handler string) *Outcome {
	i := slices.IndexFunc(l.Handlers, func(o Outcome) bool { return o.Service == service && o.Handler == handler })
	if i < 0 {
		i, l.Handlers = len(l.Handlers), append(l.Handlers, Outcome{Service: service, Handler: handler})
	}
	return &l.Handlers[i]
}

// end gives the outcome a state in which the message waits in no queue, even if a copy of it does.
func (o *Outcome) end(state State, at time.Time) {
	*o = Outcome{Service: o.Service, Handler: o.Handler, State: state, At: at, Failures: o.Failures}
}

// deciders leaves out an operator, whom the audit log names.
var deciders = map[string]string{tables.ByProgram: "the program", tables.ByChecker: "its checker", tables.ByDiscard: "the discard of its entry"}

func (t *tracer) decisions(ctx context.Context) error {
	rows, err := tables.Decisions.ByMessage(ctx, t.DB.Pool(), t.ids...)
	for _, row := range rows {
		l := t.log(row.Topic, row.ID)
		l.PreparedAt, l.Can.Settle = row.PreparedAt, l.Can.Settle || row.Decision == tables.Undecided && row.Service == t.Config.Service
		if l.Attempts = append(l.Attempts, t.ShowAttempts(row.Attempts)...); deciders[row.By] != "" {
			l.Actions = append(l.Actions, Action{At: row.DecidedAt, Actor: deciders[row.By], Action: map[string]string{tables.Committed: "commit", tables.RolledBack: "rollback"}[row.Decision]})
		}
		if row.Decision == tables.RolledBack {
			l.Service, l.State, l.Note = row.Service, RolledBack, "it was prepared, and will never be sent"
		}
	}
	return err
}

func (t *tracer) waiting(ctx context.Context) error {
	rows, err := tables.Queue.ByMessage(ctx, t.DB.Pool(), t.ids...)
	if err != nil {
		return err
	}
	rows = t.withLocalRuns(rows)
	waiting, err := t.describe(ctx, rows)
	for i, w := range waiting {
		row := rows[i]
		if w.State == "" {
			continue
		}
		l := t.log(w.Topic, w.ID)
		w.Message = t.ShowMessage(row.Message)
		l.Message = cmp.Or(l.Message, w.Message)
		if row.Queue == tables.OutboxQueue(t.Config.Service) {
			l.Unsent, l.Can.Cancel = append(l.Unsent, w), w.Can.Cancel && (l.Can.Cancel || len(l.Unsent) == 0)
			if len(l.Unsent) > 1 { // the log tells of the first, whose payload it has
				continue
			}
		}
		if _, service, handler := tables.SplitQueue(row.Queue); handler != "" {
			o := l.outcome(service, handler)
			o.Attempts = append(o.Attempts, w.Attempts...)
			o.noteRow(w, row, service == t.Config.Service)
		} else {
			l.Service, l.State, l.Note, l.BlockedBy, l.Paused, l.CommittedAt, l.DueAt, l.Attempts = service, w.State, w.Note, w.BlockedBy, w.Paused, w.CommittedAt, w.DueAt, append(l.Attempts, w.Attempts...)
		}
		if w.State == Prepared {
			l.PreparedAt, l.CommittedAt = cmp.Or(l.PreparedAt, w.CommittedAt), time.Time{}
		}
	}
	return err
}

func (t *tracer) history(ctx context.Context) error {
	rows, err := tables.History.ByMessage(ctx, t.DB.Pool(), t.ids...)
	for _, row := range rows {
		l := t.log(row.Topic, row.MessageID)
		if l.Attempts = append(l.Attempts, t.ShowAttempts(row.Attempts)...); row.Message != nil { // this is the original
			l.Service, l.State, l.Note, l.CommittedAt, l.SentAt, l.DueAt = row.Service, Sent, "", row.CreatedAt, row.SentAt, time.Time{}
			l.Message = t.ShowMessage(row.Message)
		}
	}
	return err
}

// entryStates leaves out a replayed entry, whose message has gone on.
var entryStates = map[poison.State]State{poison.Open: Dead, poison.Discarded: Discarded, poison.Compensated: Compensated}

func (t *tracer) entries(ctx context.Context) error {
	refs, err := tables.Poison.ByMessage(ctx, t.DB.Pool(), t.ids...)
	if err != nil {
		return err
	}
	for _, r := range slices.Backward(refs) {
		var body tables.Body
		if len(t.ids) == 1 { // a list of messages shows no bodies
			if body, err = tables.PoisonParts.Read(ctx, t.DB.Pool(), r.ID); err != nil {
				return err
			} else if body.Message.UUID == "" && r.MessageID != "" {
				continue // it has just expired
			}
		}
		d, attempts := t.ShowEntry(r), t.ShowAttempts(body.Attempts)
		l, state := t.log(d.Topic, d.MessageID), entryStates[d.State]
		if l.Key = cmp.Or(l.Key, d.Key); l.Message == nil && body.Message != nil && r.Error != tables.ErasedText {
			l.Message = t.ShowMessage(body.Message)
		}
		if body.Corrected != nil {
			corrected, _ := t.ShowPayload(body.Corrected)
			l.Corrections = append(l.Corrections, Correction{Service: r.Service, Entry: d.ID, Handler: d.Handler, Payload: corrected})
		}
		if state == Dead && r.Service == t.Config.Service && d.Reason != poison.Unresolved && d.MessageID != "" {
			l.Can.Resolve = true
		}
		failures := &l.Failures
		if d.Handler != "" {
			o := l.outcome(r.Service, d.Handler)
			if failures = &o.Failures; state != "" {
				o.end(state, cmp.Or(d.ResolvedAt, d.At))
			}
			o.State = cmp.Or(o.State, Sent)
		} else if l.Service = r.Service; state == Dead || state != "" && l.State == "" {
			l.State, l.Note = state, "it was never sent: "+string(d.Reason)
			if state == Dead && d.Reason == poison.Unresolved {
				l.Note = "it is prepared, and its checks have run out: commit it or roll it back"
			}
		}
		// An attempt's time may be ahead: it is an estimate, or comes from the clock of its process.
		if n := len(attempts); n > 0 && attempts[n-1].At.After(d.At) {
			d.At = attempts[n-1].At
		}
		failures.Poison, failures.Attempts = append(failures.Poison, d), append(failures.Attempts, attempts...)
	}
	return nil
}

var inboxStates = map[string]State{tables.Handled: Consumed, tables.Cancelled: Cancelled, tables.Discarded: Discarded, tables.Compensated: Compensated}

func (t *tracer) inbox(ctx context.Context) error {
	records, err := tables.Inbox.ByMessage(ctx, t.DB.Pool(), t.ids...)
	for _, r := range records {
		o := t.log(r.Topic, r.ID).outcome(r.Service, r.Handler)
		o.end(inboxStates[r.Outcome], r.HandledAt)
		o.Attempts = append(o.Attempts, t.ShowAttempts([]byte(r.Attempts))...)
	}
	return err
}

func (t *tracer) audit(ctx context.Context) error {
	actions, err := tables.Audit.ByMessage(ctx, t.DB.Pool(), t.ids...)
	for _, action := range actions {
		l := t.log(action.Topic, action.MessageID)
		if l.Actions = append(l.Actions, t.showAction(action)); action.Action == "cancel" && l.State == "" {
			l.State, l.Note = Cancelled, "an operator deleted it before it was sent"
		}
		if action.Action == tables.ActionErase {
			l.erased(action.At)
		}
	}
	return err
}

// erased sets the state too, unless a copy of the message has come since.
func (l *Log) erased(at time.Time) {
	unfinished := func(o Outcome) bool {
		return o.State == Dead || o.State == ConsumeFailed || o.State == Postponed || o.State == Running
	}
	if l.ErasedAt = at; l.Message == nil && l.State != Dead && !slices.ContainsFunc(l.Handlers, unfinished) {
		l.State, l.Note = Erased, "an operator erased its payload, metadata and errors"
	}
}

const keepsNoRecord = "it keeps no record of what it has handled"

// expect adds the handlers that should get a sent message and have no record of it.
func (l *Log) expect(subs []tables.Subscription, paused []string) {
	if l.State != Sent && l.State != "" {
		return
	}
	sentAt := l.SentAt
	for _, o := range l.Handlers {
		sentAt = cmp.Or(sentAt, o.At)
	}
	for _, sub := range subs {
		if sub.Topic != l.Topic || !sentAt.IsZero() && sub.Since.After(sentAt) {
			continue
		}
		switch o := l.outcome(sub.Service, sub.Handler); {
		case o.State != "":
		case len(sub.Tags) > 0 && l.Message == nil:
			o.State, o.Note = Skipped, "no record, and it takes only some tags"
		case len(sub.Tags) > 0 && !slices.Contains(sub.Tags, string(l.Message.Metadata[envelope.Tag])):
			o.State, o.Note = Skipped, "it does not take this tag"
		case !sub.Recorded:
			o.State, o.Note = Sent, keepsNoRecord
		case slices.Contains(paused, sub.Queue):
			o.State, o.Note, o.Paused = Sent, handlerPaused, true
		default:
			o.State, o.Note = Sent, "no record: the message is in the broker, being handled, or lost"
		}
	}
}
