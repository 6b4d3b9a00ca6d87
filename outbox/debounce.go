package outbox

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// Debounce turns a burst of messages into one. The first message of a key opens a window. When that ends, only the latest
// message that was published in it is sent, and the next message opens a new window. A message that is replaced leaves no record.
//
// Messages replace each other only within one service and topic, and if they have the same tenant, tag and routing key.
// The key is also the message's [Key], unless it has another. It cannot be combined with [After] or [At].
//
// A message with a shorter window ends the open one earlier. The window of a prepared message begins at its commit.
// [Outbox.Cancel] withdraws one message, and the latest of the others is then sent.
func Debounce(key string, window time.Duration) Option {
	return func(msg *message.Message) {
		msg.Metadata[envelope.DebounceKey], msg.Metadata[envelope.Debounce] = key, window.String()
	}
}
