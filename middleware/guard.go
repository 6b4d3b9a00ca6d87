package middleware

import (
	"context"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
)

// Timeout ends the message's context after d. Unlike Watermill's, it puts the old context back, so
// that a retry or the poison store does not inherit a dead one. Zero or less sets no limit.
//
// A handler that goes on running after that is logged. A timeout that passed while the whole process
// stood still costs no attempt.
func Timeout(d time.Duration) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		if d <= 0 {
			return next
		}
		return func(msg *message.Message) (out []*message.Message, err error) {
			err = queue.Within(msg.Context(), d, func(ctx context.Context) (err error) {
				out, err = under(ctx, next, msg)
				return err
			})
			return out, redacted(msg.Context(), err)
		}
	}
}

// Recover turns a panic or a call of runtime.Goexit into an error. [Retry] and [Poison] record its stack apart from its text.
func Recover(next message.HandlerFunc) message.HandlerFunc { return guarded(fault.Isolate, next) }

// recoverPanic is [Recover] without the goroutine that runtime.Goexit needs.
func recoverPanic(next message.HandlerFunc) message.HandlerFunc { return guarded(fault.Recover, next) }

func guarded(guard func(func() error) error, next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) (out []*message.Message, err error) {
		err = guard(func() (err error) {
			out, err = next(msg)
			return err
		})
		return out, redacted(msg.Context(), err)
	}
}

// undoing is [under]. If the handler fails, it restores the message's payload and metadata.
func undoing(ctx context.Context, next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	payload, metadata := msg.Payload, maps.Clone(msg.Metadata)
	out, err := under(ctx, next, msg)
	if err != nil {
		msg.Payload, msg.Metadata = payload, metadata
	}
	return out, err
}

// under calls next with the message in another context.
func under(ctx context.Context, next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	defer msg.SetContext(msg.Context())
	msg.SetContext(ctx)
	return next(msg)
}
