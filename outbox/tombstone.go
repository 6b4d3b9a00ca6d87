package outbox

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// Tombstone makes the message say that its [Key] has no value any more. It has no payload: on Kafka it is a
// record with a null value. A handler whose type can be nil gets nil, and a raw handler asks [IsTombstone].
func Tombstone() Option {
	return func(msg *message.Message) { msg.Payload, msg.Metadata[envelope.Tombstone] = nil, "1" }
}

// IsTombstone tells a tombstone from a message whose payload is only empty.
// The payload must not be sealed, and in a handler it never is.
func IsTombstone(msg *message.Message) bool { return envelope.IsTombstone(msg) }
