package resend

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/admin/base"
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
