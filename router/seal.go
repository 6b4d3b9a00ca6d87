package router

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/seal"
)

// Keys is a source of the keys that seal topics, such as a key service. See docs/encryption.md.
//
// The router keeps each answer in memory, and asks again in the background when it is a minute old. Both methods
// must be safe for concurrent use, and return when ctx ends. Any error but [ErrUnknownKey] is an outage, and uses no attempt.
type Keys interface {
	// Current returns the id of the key that seals the topic's new messages. An id is spelled like a topic's name.
	Current(ctx context.Context, topic string) (id string, err error)
	// Key returns the 32 bytes of a key, which must never change. The id may come from a message that anyone has written.
	Key(ctx context.Context, id string) ([]byte, error)
}

// ErrUnknownKey is what [Keys] returns, or wraps, if it has no key with an id.
// A message that names such a key uses its attempts, and then is poison.
var ErrUnknownKey = seal.ErrUnknownKey

// WithKeys replaces the keys of [EncryptionConfig]. The config still says which topics are sealed.
func WithKeys(keys Keys) Option { return func(r *Router) { r.keys = keys } }

// Unseal returns a stored payload of the topic as its handlers would get it. Handlers do not need it.
// It is for a message from [Router.Poison], or from a poison topic.
func (r *Router) Unseal(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	if !seal.IsSealed(payload) {
		return r.db().Sealer.Incoming(ctx, topic, payload)
	}
	return r.db().Sealer.Open(ctx, topic, payload)
}

// openSealer refuses a key that is missing from the environment. A key service that is down does not stop the start.
func (r *Router) openSealer(ctx context.Context) error {
	cfg, keys := r.cfg.Encryption, r.keys
	if len(cfg.Topics) == 0 {
		if keys != nil || len(cfg.KeyVariables) > 0 {
			r.log.Warn("the router has keys, but seals nothing: list the topics in encryption.topics")
		}
		return nil
	}
	if keys == nil {
		if len(cfg.KeyVariables) == 0 {
			return errors.New("config: encryption.topics: needs keys: set encryption.key_variables, or pass router.WithKeys")
		}
		keys = seal.Environment{CurrentID: cfg.CurrentKey, Variables: cfg.KeyVariables}
		for _, id := range slices.Sorted(maps.Keys(cfg.KeyVariables)) {
			if _, err := keys.Key(ctx, id); err != nil {
				return fmt.Errorf("config: encryption.key_variables.%s: %w", id, err)
			}
		}
	}
	sealer := seal.New(cfg.Topics, keys, r.log)
	r.db().Sealer, r.closers = sealer, append(r.closers, sealer.Close)
	sealer.Warm(ctx, func(err error) {
		r.log.Warn("publishing on a sealed topic fails until its key can be fetched", "error", err)
	})
	return nil
}

// unsealed returns a copy of msg with the plaintext. The original stays sealed, because retries and poison store it.
func (r *Router) unsealed(ctx context.Context, topic string, msg *message.Message) (*message.Message, error) {
	plain, err := r.db().Sealer.Incoming(ctx, topic, msg.Payload)
	if err != nil {
		return nil, err
	}
	return withPayload(ctx, msg, plain), nil
}

func withPayload(ctx context.Context, msg *message.Message, payload []byte) *message.Message {
	if seal.IsSealed(msg.Payload) {
		ctx = seal.Opened(ctx)
	}
	own := msg.Copy()
	own.Payload = payload
	own.SetContext(ctx)
	return own
}

// unsealForID lets the function of [DeriveID] or [PreferID] read the plaintext.
func (r *Router) unsealForID(topic string, find func(*message.Message) (string, error)) func(*message.Message) (string, error) {
	if find == nil || !r.db().Sealer.Opens(topic) {
		return find
	}
	return func(msg *message.Message) (string, error) {
		own, err := r.unsealed(msg.Context(), topic, msg)
		if err != nil {
			return "", err
		}
		return find(own)
	}
}

// opening is the result of opening a payload, on its way through Dedup.
type opening struct {
	plain []byte
	err   error
}

type openingKey struct{ h *handler }

// openBefore opens the payload outside Dedup, so that no transaction is open while a key is fetched.
// A payload that does not open fails only inside Dedup, which first drops a duplicate and checks the deadline.
func (r *Router) openBefore(h *handler, dedup message.HandlerMiddleware) message.HandlerMiddleware {
	idNeedsPayload := h.deriveID != nil || h.preferID != nil
	return func(next message.HandlerFunc) message.HandlerFunc {
		next = dedup(next)
		return func(msg *message.Message) ([]*message.Message, error) {
			ctx := msg.Context()
			plain, err := r.db().Sealer.Incoming(ctx, h.topic, msg.Payload)
			if err != nil && idNeedsPayload {
				return nil, err
			}
			defer msg.SetContext(ctx)
			msg.SetContext(digest.WithOpened(context.WithValue(ctx, openingKey{h}, opening{plain, err}), digest.Opened{Sealer: r.db().Sealer, Plain: plain, Err: err}))
			return next(msg)
		}
	}
}

// givePlaintext is the border in a chain: only what is inside it sees the plaintext.
func (r *Router) givePlaintext(h *handler) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			ctx := msg.Context()
			o, opened := ctx.Value(openingKey{h}).(opening)
			if !opened { // the chain has no Dedup
				o.plain, o.err = r.db().Sealer.Incoming(ctx, h.topic, msg.Payload)
			}
			if o.err != nil {
				return nil, o.err
			}
			return next(withPayload(ctx, msg, o.plain))
		}
	}
}
