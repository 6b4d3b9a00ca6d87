package envelope

import (
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
)

// The metadata that decides whether two messages with one id are the same.
const (
	// CopiesDiffer says that the copies of a message may have different payloads.
	CopiesDiffer = "millrace_copies_differ"
	// Uncorrected is the digest of the payload that an operator has replaced, in hex.
	Uncorrected = "millrace_uncorrected"
	// OwnID is the id under which a replay handles a message whose id another message has used.
	OwnID = "millrace_own_id"
	// TopicInCode is the name in the code of a topic that was renamed. The sealer checks it and removes it.
	TopicInCode = "millrace_topic_in_code"
	// EmptyID marks a message whose publisher asked for an empty id. An option cannot return an error, so [CheckID] does.
	EmptyID = "millrace_empty_id"
)

// CheckID refuses a message that is marked with [EmptyID].
func CheckID(msg *message.Message) error {
	if msg.Metadata[EmptyID] != "" {
		return fmt.Errorf("%w: outbox.ID is empty, so a duplicate would not be recognised: pass the id, or leave the option out for a random one", ErrInvalid)
	}
	return nil
}

// A Conflict means that a message's id belongs to another message.
type Conflict struct {
	// OwnID is the same for all copies of the second message.
	OwnID string
}

func (Conflict) Error() string {
	return "the handler is done with another message that had this id and, as far as it can tell, a different payload: discard this one if it is a copy, " +
		"or replay it to handle it as a message of its own. If copies may differ, as a webhook's do, give the topic CopiesMayDiffer"
}

// ErrKeyless means that an ordered handler cannot know a message's place.
var ErrKeyless = errors.New("the message has no key, and the handler is ordered: publish with outbox.Key. " +
	"If such messages may run in any order, give the handler router.AllowKeyless, and replay")

const (
	// StandInID repeats the id that a backend gave to a message which came without one that can be trusted.
	StandInID = "millrace_stand_in_id"
	// UntrustedID holds the id that such a message came with: one that a client library made up, or a copy of another message's.
	UntrustedID = "millrace_untrusted_id"
)

// LacksOwnID reports whether the message's producer gave it no id.
func LacksOwnID(msg *message.Message) bool {
	return msg.UUID == "" || msg.UUID == msg.Metadata[StandInID]
}
