package middleware

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
)

// redacted masks an error before a middleware stores, logs or returns it. A stock router logs what its chain returns.
func redacted(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return queue.From(ctx).Redact().Error(err)
}

// RedactErrors hides more than the default in a handler's errors and panics, with a hook of your own.
// Put it just inside [Retry]. [errors.Is] and [errors.As] still find the original error. A nil hook changes nothing.
func RedactErrors(hook func(text string) string) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		if hook == nil {
			return next
		}
		next, clean := recoverPanic(next), mask.Guard(hook)
		return func(msg *message.Message) ([]*message.Message, error) {
			out, err := next(msg)
			return out, clean.Error(err)
		}
	}
}
