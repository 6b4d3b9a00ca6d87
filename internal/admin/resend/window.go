package resend

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Window chooses messages from the service's history. The zero value is all of it.
type Window struct {
	// Since and Until bound when they were sent. Until defaults to now.
	Since, Until time.Time
	// Topic, Handler and MessageID narrow the choice.
	Topic, Handler, MessageID string

	// AllowDuplicates lets a resend include the messages that may then take effect twice.
	AllowDuplicates bool
	// AllowReordering lets [Admin.Resend] serve an ordered handler whose transport may still hold earlier messages.
	AllowReordering bool
}

// String describes the window, for the audit log.
func (w Window) String() string {
	words := base.Describe(nil, "topic", w.Topic, "handler", w.Handler, "message", w.MessageID, "since", base.Stamp(w.Since), "until", base.Stamp(w.Until))
	if w.AllowDuplicates {
		words = append(words, "duplicates allowed")
	}
	if w.AllowReordering {
		words = append(words, "reordering allowed")
	}
	return cmp.Or(strings.Join(words, ", "), base.Everything)
}

func (w Window) covers(sub tables.Subscription) bool {
	return (w.Handler == "" || w.Handler == sub.Handler) && (w.Topic == "" || w.Topic == sub.Topic)
}

// closed ends the window at the latest now, so that what is resent does not enter it.
func (a Admin) closed(ctx context.Context, w Window) (Window, error) {
	now, err := a.DB.Now(ctx)
	if w.Until.IsZero() || w.Until.After(now) {
		w.Until = now
	}
	return w, err
}

// sent is a row of the history, and the queue that it would be resent to.
type sent struct {
	tables.Sent
	queue string
	// unsure says that a handler in another database may have had the message, and lost its inbox record since.
	unsure bool
	// from is set if the queue is in another database than the history. The message is then read ahead.
	from    Admin
	message *message.Message
}

// read leaves the message nil if it has left the history.
func (s *sent) read(ctx context.Context, q sqldb.Querier) (err error) {
	if s.message, err = heal.Read(ctx, q, s.Sent); errors.Is(err, sql.ErrNoRows) {
		s.message, err = nil, nil
	}
	return err
}

func (a Admin) rows(w Window) tables.Window {
	return tables.Window{Service: a.Config.Service, Since: w.Since, Until: w.Until, Topic: w.Topic, MessageID: w.MessageID}
}

// history yields the first copy of each message in the window, in the order they were sent. Given a
// subscription, it yields only those that the handler should have had, and has no trace of.
func (a Admin) history(ctx context.Context, w Window, sub *tables.Subscription) iter.Seq2[sent, error] {
	target := tables.OutboxQueue(a.Config.Service)
	if sub != nil {
		target = sub.Queue
	}
	window := a.rows(w)
	window.MissedBy = sub
	return func(yield func(sent, error) bool) {
		for row, err := range tables.FirstCopies(ctx, a.DB.Pool(), window) {
			if !yield(sent{Sent: row, queue: target}, err) {
				return
			}
		}
	}
}

// missedAt is [Admin.history] for a handler in another database.
func (a Admin) missedAt(ctx context.Context, home Admin, sub tables.Subscription, w Window) iter.Seq2[sent, error] {
	const page = 500
	return func(yield func(sent, error) bool) {
		ahead, err := a.aheadOf(ctx, home)
		if err != nil {
			yield(sent{}, err)
			return
		}
		rows := a.rows(w)
		rows.MissedBy, rows.Elsewhere = new(sub), true
		rows.MissedBy.Since = sub.Since.Add(ahead)
		for copies, err := range base.Chunks(tables.FirstCopies(ctx, a.DB.Pool(), rows), page) {
			var traced map[string]bool
			var completeSince time.Time
			if err == nil {
				traced, completeSince, err = home.traces(ctx, sub, base.Convert(copies, func(c tables.Sent) string { return c.MessageID }))
			}
			if err != nil {
				yield(sent{}, err)
				return
			}
			for _, c := range copies {
				if !traced[c.MessageID] && !yield(sent{Sent: c, queue: sub.Queue, unsure: c.CreatedAt.Before(completeSince.Add(ahead)), from: a}, nil) {
					return
				}
			}
		}
	}
}

// aheadOf returns how far this database's clock is ahead of another's. A difference that the time of asking can explain counts as none.
func (a Admin) aheadOf(ctx context.Context, other Admin) (time.Duration, error) {
	before, err1 := other.DB.Now(ctx)
	ours, err2 := a.DB.Now(ctx)
	after, err3 := other.DB.Now(ctx)
	const tick = time.Millisecond // of SQLite's clock
	return min(max(0, ours.Sub(after)-tick), ours.Sub(before)+tick), errors.Join(err1, err2, err3)
}

// traces returns the messages that the handler has a trace of, and the time before which its inbox may have forgotten some.
func (a Admin) traces(ctx context.Context, sub tables.Subscription, ids []string) (traced map[string]bool, completeSince time.Time, err error) {
	err = a.DB.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		if traced, err = tables.Traced(ctx, s, sub, ids); err != nil {
			return err
		}
		// Here the history of another database keeps no record from expiring.
		now, err := s.Now(ctx)
		completeSince = now.Add(-a.Config.KeepInbox)
		return err
	})
	return traced, completeSince, err
}
