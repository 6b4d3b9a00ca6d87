package envelope

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
)

const (
	// MustSeal marks a message of a sealed topic while its payload is still plaintext. Sealing removes it.
	// It is metadata because a copy of a message loses its context.
	MustSeal = "millrace_must_seal"
	// PoisonedTopic is Watermill's name for the topic that a message on a poison topic comes from.
	PoisonedTopic = "topic_poisoned"
)

// NeedsSealing reports whether msg has the mark [MustSeal].
func NeedsSealing(msg *message.Message) bool { return msg.Metadata[MustSeal] != "" }

// ErrNeedsSealing is the answer of a publisher that has no keys to a message that [NeedsSealing].
var ErrNeedsSealing = fmt.Errorf("%w: its topic is sealed, and this publisher would send it in plaintext: publish it through a router, or its Outbox", ErrInvalid)

// CheckSealed returns [ErrNeedsSealing] or nil.
func CheckSealed(msg *message.Message) error {
	if NeedsSealing(msg) {
		return ErrNeedsSealing
	}
	return nil
}
