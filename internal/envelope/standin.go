package envelope

import "github.com/ThreeDotsLabs/watermill/message"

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
