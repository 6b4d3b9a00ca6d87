package routertest

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/router"
)

// fixedKey lets a test use the service's config without its keys. It is the same in every harness, so that two can share a database.
type fixedKey struct{}

const fixedKeyID = "routertest"

func (fixedKey) Current(context.Context, string) (string, error) { return fixedKeyID, nil }

func (fixedKey) Key(_ context.Context, id string) ([]byte, error) {
	if id != fixedKeyID {
		return nil, router.ErrUnknownKey
	}
	return make([]byte, 32), nil
}

// seal does to a message what its publisher would.
func (h *Harness) seal(topic string, msg *message.Message) {
	h.t.Helper()
	var err error
	msg.Payload, err = h.db.Sealer.Outgoing(context.Background(), topic, msg.Payload)
	h.check(err)
}

// unsealed returns a copy of a message as a handler would get it.
func (h *Harness) unsealed(topic string, msg *message.Message) *message.Message {
	h.t.Helper()
	var err error
	own := msg.Copy()
	own.Payload, err = h.db.Sealer.Incoming(context.Background(), topic, msg.Payload)
	h.check(err)
	return own
}
