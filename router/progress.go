package router

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/queue"
)

// Progress tells operators how far a handler has come: done of total steps, and a note. Pass 0 if the total is not known.
//
// Call it as often as you like, from any goroutine, with the handler's context. It only changes memory. The latest report is stored
// about once a second, outside the handler's transaction, and the note is redacted like an error. Outside a handler it does nothing.
//
// On SQLite a transactional handler has the only write lock. So only its own router's Admin can see its progress, or cancel it.
func Progress(ctx context.Context, done, total int, note string) {
	queue.From(ctx).Progress(done, total, note)
}

// ErrCancelled is the [context.Cause] of a handler's context when an operator has cancelled its message.
// Return any error then: the message is recorded as cancelled, and never runs again.
var ErrCancelled = queue.ErrCancelled

// skipCancelled drops a cancelled message in a chain that has no Dedup to do that.
func skipCancelled(next message.HandlerFunc, hasDedup *bool) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if d := queue.From(msg.Context()); !*hasDedup && d.Cancelled() {
			return nil, d.Skip(msg.Context(), func(context.Context) error { return nil })
		}
		return next(msg)
	}
}
