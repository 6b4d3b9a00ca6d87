package middleware

import (
	"context"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/fault"
)

// Timeout ends the message's context after d. Unlike Watermill's, it puts the old context back, so
// that a retry or the poison store does not inherit a dead one. Zero or less sets no limit.
func Timeout(d time.Duration) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		if d <= 0 {
			return next
		}
		return func(msg *message.Message) ([]*message.Message, error) {
			ctx, cancel := context.WithTimeout(msg.Context(), d)
			defer cancel()
			return under(ctx, next, msg)
		}
	}
}

// Recover turns a panic into an error. [Retry] and [Poison] record its stack apart from its text.
func Recover(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) (out []*message.Message, err error) {
		err = fault.Recover(func() (err error) {
			out, err = next(msg)
			return err
		})
		return out, err
	}
}

// undoing is [under], and undoes what a failed handler assigned to the message.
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
