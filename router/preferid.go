package router

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

// replaceID gives the message the id that [PreferID] finds. Calling it again changes nothing,
// because the function never sees the current id.
func (h *handler) replaceID(msg *message.Message) error {
	if msg.UUID != "" && msg.UUID == msg.Metadata[envelope.OwnID] { // an operator has decided that the preferred id is another message's
		return nil
	}
	anonymous := msg.Copy()
	anonymous.UUID = ""
	anonymous.SetContext(msg.Context())
	var id string
	if err := fault.Isolate(func() (err error) {
		id, err = h.preferID(anonymous)
		return err
	}); err != nil {
		return fault.PermanentUnlessOutage(fmt.Errorf("find the preferred id: %w", err))
	}
	switch {
	case id == "" || id == msg.UUID:
		return nil
	case len(id) > envelope.MaxID: // a poison entry with such an id could not be replayed
		return fault.PermanentUnlessOutage(fmt.Errorf("the preferred id is %d bytes and the limit is %d: hash it", len(id), envelope.MaxID))
	case msg.UUID != "":
		msg.Metadata[envelope.ReplacedID] = msg.UUID
	}
	msg.UUID = id
	return nil
}

type idFailedKey struct{}

// replaceIDEarly runs outside the chain, so that a poison entry has the same id as the inbox, and keeps the replaced one.
func (h *handler) replaceIDEarly(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if h.replaceID(msg) != nil {
			msg.SetContext(context.WithValue(msg.Context(), idFailedKey{}, true))
		}
		return next(msg)
	}
}

// requireID repeats a replacement that has failed. It runs inside the chain, where Retry and Poison see the error.
func (h *handler) requireID(dedup message.HandlerMiddleware) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		next = dedup(next)
		return func(msg *message.Message) ([]*message.Message, error) {
			if msg.Context().Value(idFailedKey{}) != nil {
				if err := h.replaceID(msg); err != nil {
					return nil, err
				}
			}
			return next(msg)
		}
	}
}
