package wire

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// The ids that this file makes are stored in inboxes, so their form must stay the same in every release.

// StandIn gives the message an id that its producer did not choose, so that a handler's DeriveID applies.
func StandIn(msg *message.Message, id string) {
	if msg.UUID != "" {
		msg.Metadata[envelope.UntrustedID] = msg.UUID
	}
	msg.UUID, msg.Metadata[envelope.StandInID] = id, id
}

// WithContent joins an id that different messages may share with a digest of the message's key and payload.
func WithContent(id string, msg *message.Message) string {
	key, sum := msg.Metadata[envelope.Key], sha256.New()
	_, _ = fmt.Fprintf(sum, "%d:%s", len(key), key)
	sum.Write(msg.Payload)
	return Fit(fmt.Sprintf("%s@%x", id, sum.Sum(nil)[:12]))
}

// Fit hashes a foreign id or key that is over Millrace's limit.
func Fit(text string) string {
	if len(text) > envelope.MaxID {
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text)))
	}
	return text
}

// UseStandardID gives the message the id of its CloudEvent, or else CAP's, and reports whether it has one.
// CAP says which topic its id belongs to. That is checked, unless topic is empty.
func UseStandardID(msg *message.Message, topic string) bool {
	if useEvent(msg) {
		return true
	}
	id, name := msg.Metadata["cap-msg-id"], msg.Metadata["cap-msg-name"]
	if id == "" || topic != "" && name != "" && !strings.HasSuffix("."+topic, "."+name) { // a mirror adds a prefix
		return false
	}
	msg.UUID = Fit(id)
	return true
}

// UseIDHeader makes the message's id from its header "id", and reports whether it has one.
//
// Debezium's outbox puts an event's id there, but others put the id of an account. So only messages with the same content are copies.
// Spring makes the id up for each message object, and adds "timestamp". That shows a client's retry, but not an event that is sent again.
func UseIDHeader(msg *message.Message) bool {
	switch id := msg.Metadata["id"]; {
	case id == "":
		return false
	case msg.Metadata["timestamp"] != "":
		StandIn(msg, WithContent(id, msg))
	default:
		msg.UUID = WithContent(id, msg)
	}
	return true
}
