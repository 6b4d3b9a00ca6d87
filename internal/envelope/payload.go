package envelope

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
)

const (
	// Tombstone marks a message that has no value, which is not the same as an empty one.
	Tombstone = "millrace_tombstone"
	// Unreadable says why a backend could not undo what the producer's client did to the payload.
	Unreadable = "millrace_unreadable"
)

// IsTombstone also looks at the payload, because a handler may pass the mark on with other metadata.
func IsTombstone(msg *message.Message) bool {
	return len(msg.Payload) == 0 && msg.Metadata[Tombstone] != ""
}

func checkReadable(msg *message.Message) error {
	if cause := msg.Metadata[Unreadable]; cause != "" {
		return fmt.Errorf("%w: %s", ErrInvalid, Text(cause, 500))
	}
	return nil
}
