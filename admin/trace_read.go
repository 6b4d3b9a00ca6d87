package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/inbox"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// tracer reads each table's part of a message's story. A later part overrides the state of an earlier one.
type tracer struct {
	*Admin
	id   string
	logs map[string]*Log // by topic
}

func (t *tracer) log(topic string) *Log {
	t.logs[topic] = cmp.Or(t.logs[topic], &Log{ID: t.id, Topic: topic, Handlers: []Outcome{}, Actions: []Action{}})
	return t.logs[topic]
}

func (l *Log) outcome(service, handler string) *Outcome {
	i := slices.IndexFunc(l.Handlers, func(o Outcome) bool { return o.Service == service && o.Handler == handler })
	if i < 0 {
		i, l.Handlers = len(l.Handlers), append(l.Handlers, Outcome{Service: service, Handler: handler})
	}
	return &l.Handlers[i]
}

func (t *tracer) each(ctx context.Context, columns, table, order string, scan func(*sql.Rows) error) error {
	return t.db.Pool().Each(ctx, sqldb.Q("SELECT "+columns+" FROM "+table+" WHERE msg_id = $1 ORDER BY "+order+" LIMIT 500", []byte(t.id)), scan)
}

func (t *tracer) decisions(ctx context.Context) error {
	return t.each(ctx, "service, topic, decision", "millrace_decisions", "service", func(rows *sql.Rows) error {
		var service, topic, decision string
		err := rows.Scan(&service, &topic, &decision)
		if l := t.log(topic); decision == outbox.Rollback.String() {
			l.Service, l.State, l.Note = service, Discarded, "it was prepared, and rolled back"
		}
		return err
	})
}

func (t *tracer) waiting(ctx context.Context) error {
	return t.each(ctx, waitingColumns+", metadata, payload", "millrace_queue"+t.db.Index("millrace_queue_msg"), "id", func(rows *sql.Rows) error {
		var w Waiting
		var metadata, payload sql.RawBytes
		if err := w.scan(rows, &metadata, &payload); err != nil || w.State == "" {
			return err
		}
		l := t.log(w.Topic)
		l.keep(metadata, payload)
		if _, service, handler := place(w.queue); handler != "" {
			o := l.outcome(service, handler)
			o.State, o.Note, o.NextAt, o.Attempts = w.State, w.Note, w.DueAt, append(o.Attempts, w.Attempts...)
		} else {
			l.Service, l.State, l.Note, l.CommittedAt, l.DueAt, l.Attempts = service, w.State, w.Note, w.CommittedAt, w.DueAt, w.Attempts
		}
		return nil
	})
}

func (l *Log) keep(metadata, payload []byte) {
	if l.Message == nil {
		l.Message = messageOf(envelope.Decode([]byte(l.ID), metadata, payload))
	}
}

func (t *tracer) history(ctx context.Context) error {
	const columns = "service, topic, created_at, sent_at, attempts, metadata, payload"
	return t.each(ctx, columns, "millrace_history"+t.db.Index("millrace_history_msg"), "sent_at", func(rows *sql.Rows) error {
		var sent Log
		var metadata, payload sql.RawBytes
		err := rows.Scan(&sent.Service, &sent.Topic, micros{&sent.CommittedAt}, micros{&sent.SentAt}, attempts{&sent.Attempts}, &metadata, &payload)
		l := t.log(sent.Topic)
		if l.Attempts = append(l.Attempts, sent.Attempts...); l.SentAt.IsZero() {
			l.Service, l.State, l.Note, l.CommittedAt, l.SentAt, l.DueAt = sent.Service, Sent, "", sent.CommittedAt, sent.SentAt, time.Time{}
			l.Message = nil // this is the original
			l.keep(metadata, payload)
		}
		return err
	})
}

// entryStates leaves out a replayed entry, whose message has gone on.
var entryStates = map[poison.State]State{poison.Open: Dead, poison.Discarded: Discarded, poison.Compensated: Compensated}

func (t *tracer) entries(ctx context.Context) error {
	type ref struct {
		service string
		id      int64
	}
	q := sqldb.Q("SELECT service, id FROM millrace_poison"+t.db.Index("millrace_poison_msg")+" WHERE msg_id = $1 ORDER BY id DESC LIMIT 100", []byte(t.id))
	refs, err := collect(ctx, t.db.Pool(), q, func(rows *sql.Rows, r *ref) error { return rows.Scan(&r.service, &r.id) })
	if err != nil {
		return err
	}
	for _, r := range slices.Backward(refs) {
		dead, err := poison.New((*store.Store)(t.db), r.service)
		if err != nil {
			return err
		}
		d, err := dead.Get(ctx, r.id)
		if errors.Is(err, poison.ErrNotFound) {
			continue // it has just expired
		} else if err != nil {
			return err
		}
		l, state := t.log(d.Topic), entryStates[d.State]
		l.Message = cmp.Or(l.Message, messageOf(d.Message))
		failures := &l.Failures
		if d.Handler != "" {
			o := l.outcome(r.service, d.Handler)
			if failures = &o.Failures; state != "" {
				o.State, o.Note, o.At, o.NextAt = state, "", cmp.Or(d.ResolvedAt, d.At), time.Time{}
			}
			o.State = cmp.Or(o.State, Sent)
		} else if l.Service = r.service; state == Dead || state != "" && l.State == "" {
			l.State, l.Note = state, "it was never sent: "+string(d.Reason)
		}
		// Attempts are timed by their process, whose clock may be ahead of the database's.
		if n := len(d.Attempts); n > 0 && d.Attempts[n-1].At.After(d.At) {
			d.At = d.Attempts[n-1].At
		}
		failures.Poison, failures.Attempts = append(failures.Poison, d.Entry), append(failures.Attempts, d.Attempts...)
	}
	return nil
}

var inboxStates = map[string]State{inbox.Handled: Consumed, inbox.Discarded: Discarded, inbox.Compensated: Compensated}

func (t *tracer) inbox(ctx context.Context) error {
	return t.each(ctx, "service, handler, topic, outcome, handled_at, attempts", "millrace_inbox", "service", func(rows *sql.Rows) error {
		var done Outcome
		var topic, outcome string
		err := rows.Scan(&done.Service, &done.Handler, &topic, &outcome, micros{&done.At}, attempts{&done.Attempts})
		o := t.log(topic).outcome(done.Service, done.Handler)
		o.State, o.Note, o.At, o.NextAt, o.Attempts = inboxStates[outcome], "", done.At, time.Time{}, append(o.Attempts, done.Attempts...)
		return err
	})
}

func (t *tracer) audit(ctx context.Context) error {
	actions, err := t.actions(ctx, "msg_id = $1 ORDER BY created_at, id LIMIT 500", []byte(t.id))
	for _, action := range actions {
		l := t.log(action.topic)
		if l.Actions = append(l.Actions, action); action.Action == "cancel" && l.State == "" {
			l.State, l.Note = Discarded, "an operator cancelled it"
		}
	}
	return err
}

// subscribers adds the handlers that should get a sent message and have no record of it.
func (t *tracer) subscribers(ctx context.Context) error {
	for _, l := range t.logs {
		if l.State != Sent && l.State != "" {
			continue
		}
		subs, err := t.subscriptions(ctx, "topic", l.Topic)
		if err != nil {
			return err
		}
		sentAt := l.SentAt
		for _, o := range l.Handlers {
			sentAt = cmp.Or(sentAt, o.At)
		}
		for _, sub := range subs {
			if !sentAt.IsZero() && sub.Since.After(sentAt) {
				continue
			}
			switch o := l.outcome(sub.Service, sub.Handler); {
			case o.State != "":
			case len(sub.Tags) > 0 && l.Message == nil:
				o.State, o.Note = Skipped, "no record, and it takes only some tags"
			case len(sub.Tags) > 0 && !slices.Contains(sub.Tags, string(l.Message.Metadata[envelope.Tag])):
				o.State, o.Note = Skipped, "it does not take this tag"
			case !sub.Recorded:
				o.State, o.Note = Sent, "it keeps no record of what it has handled"
			default:
				o.State, o.Note = Sent, "no record: the message is in the broker, being handled, or lost"
			}
		}
	}
	return nil
}
