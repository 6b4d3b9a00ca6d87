package middleware

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/mask"
)

// RedactErrors cleans the text of a handler's errors and panics with a hook such as redact.Cards.
// Put it just inside [Retry]. [errors.Is] and [errors.As] still find the original error. A nil hook changes nothing.
func RedactErrors(hook func(text string) string) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		if hook == nil {
			return next
		}
		next = recoverPanic(next)
		return func(msg *message.Message) ([]*message.Message, error) {
			out, err := next(msg)
			return out, mask.Hook(hook).Error(err)
		}
	}
}
