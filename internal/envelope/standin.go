package envelope

import "github.com/ThreeDotsLabs/watermill/message"

// StandInID repeats the id that a backend gave to a message which came without one.
const StandInID = "millrace_stand_in_id"

// LacksOwnID reports whether the message's producer gave it no id.
func LacksOwnID(msg *message.Message) bool {
	return msg.UUID == "" || msg.UUID == msg.Metadata[StandInID]
}
