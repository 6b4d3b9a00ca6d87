package routertest

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/seal"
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

// testKeys are the harness's own. They count as the service's if its config names keys, so that keys which seal nothing are refused here too.
func testKeys(cfg router.EncryptionConfig) router.Keys {
	if len(cfg.KeyVariables) > 0 {
		return fixedKey{}
	}
	return seal.Spare{Keys: fixedKey{}}
}

// seal does to a message what its publisher would.
func (h *Harness) seal(topic string, msg *message.Message) {
	h.t.Helper()
	if envelope.NeedsSealing(msg) || h.db.Sealer.Seals(topic) {
		h.check(h.db.Sealer.Outgoing(context.Background(), topic, msg))
	}
}

// unsealed returns a copy of a message as a handler would get it. A poison topic that no handler here may read keeps its ciphertext.
func (h *Harness) unsealed(topic string, msg *message.Message) *message.Message {
	h.t.Helper()
	if msg.Metadata[envelope.PoisonedTopic] != "" && h.db.Sealer.Mode(topic) == "" {
		return seal.WithPlaintext(context.Background(), msg, msg.Payload)
	}
	own, err := h.db.Sealer.Unsealed(context.Background(), topic, msg)
	h.check(err)
	return own
}
