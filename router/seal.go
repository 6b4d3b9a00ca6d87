package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/seal"
)

// Keys is a source of the keys that seal topics, such as a key service. See docs/privacy.md.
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

// WithKeys replaces the keys of [EncryptionConfig]. The code or the config still says which topics are sealed.
func WithKeys(keys Keys) Option { return func(r *Router) { r.keys = keys } }

// Sealed returns the topic as one whose payloads are always encrypted, whatever the config says. The config needs only the keys,
// and a process without them refuses to publish or to handle the topic. See docs/privacy.md.
//
// Its handlers make plaintext poison, unless the config gives the topic the mode "accept" or "seal".
func (t Topic[T]) Sealed() Topic[T] {
	t.sealed = true
	return t
}

// IsSealed reports whether the code declares the topic sealed. The config can seal other topics too.
func (t Topic[T]) IsSealed() bool { return t.sealed }

// Sealed is [Topic.Sealed] for all events of a stream. Call it before [NewEvent].
func (s Stream) Sealed() Stream {
	s.sealed = true
	return s
}

// WithSealed tells the router from its start that these topics or streams are sealed. Otherwise it learns that from their first use.
// It needs to be told if it uses a sealed topic only by name, as with [PublishTo], or if it uses other topics before any sealed one.
func WithSealed(topics ...interface{ Name() string }) Option {
	return func(r *Router) {
		for _, topic := range topics {
			r.sealed = append(r.sealed, topic.Name())
		}
	}
}

// Unseal returns a stored payload of the topic as its handlers would get it. Handlers do not need it.
// It is for a message from [Router.Poison], or in a poison sink.
func (r *Router) Unseal(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	if seal.WasOpened(ctx) && !seal.IsSealed(payload) { // the handler of a poison topic has the plaintext already
		return payload, nil
	}
	return r.db().Sealer.Incoming(ctx, topic, message.NewMessage("", payload))
}

// openSealer refuses a key that is missing from the environment. A key service that is down does not stop the start.
func (r *Router) openSealer(ctx context.Context) error {
	cfg, keys, sealer := r.cfg.Encryption, r.keys, r.db().Sealer
	r.closers = append(r.closers, sealer.Close)
	if keys == nil && len(cfg.KeyVariables) > 0 {
		keys = seal.Environment{CurrentID: cfg.CurrentKey, Variables: cfg.KeyVariables}
		for _, id := range slices.Sorted(maps.Keys(cfg.KeyVariables)) {
			if _, err := keys.Key(ctx, id); err != nil {
				return fmt.Errorf("config: encryption.key_variables.%s: %w", id, err)
			}
		}
	}
	if keys == nil && slices.ContainsFunc(slices.Collect(maps.Keys(cfg.Topics)), cfg.uses) {
		return errors.New("config: encryption.topics: needs keys: set encryption.key_variables, or pass router.WithKeys")
	}
	sealer.Configure(r.cfg.Service, cfg.Topics, keys)
	for _, topic := range r.sealed {
		if err := sealer.Declare(topic); err != nil {
			return err
		}
	}
	r.warmKeys(ctx)
	return nil
}

func (r *Router) warmKeys(ctx context.Context) {
	r.db().Sealer.Warm(ctx, func(err error) {
		r.log.Warn("publishing on a sealed topic fails until its key can be fetched", "error", err)
	})
}

// useTopic notes a topic, or some of its events, that a registration has named by its value. It needs the mutex.
func (r *Router) useTopic(topic string, sealed bool, events ...string) error {
	if sealed {
		return r.db().Sealer.Declare(topic)
	}
	r.unsealedEvents[topic] = append(append(r.unsealedEvents[topic], ""), events...)
	return nil
}

// checkSealing refuses at start-up what would be refused at a publish. It waits for Run, when all sealed topics are known.
func (r *Router) checkSealing() error {
	sealer, byTopic := r.db().Sealer, map[string]error{}
	for _, h := range r.handlers {
		for _, topic := range []string{h.topic, h.publishTo} { // a name alone does not say that the code leaves its topic in plaintext
			if topic != "" {
				byTopic[topic] = sealer.CheckSpelling(topic, "")
			}
		}
	}
	for topic, events := range r.unsealedEvents {
		for _, event := range events {
			byTopic[topic] = cmp.Or(byTopic[topic], sealer.CheckClear(topic, event))
		}
	}
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		errs = append(errs, byTopic[topic])
	}
	return errors.Join(errs...)
}

// startSealing does for the topics that registrations have declared what [New] did for the others.
func (r *Router) startSealing(ctx context.Context) {
	r.warmKeys(ctx)
	if err := r.db().Sealer.Refresh(ctx); err != nil && ctx.Err() == nil {
		r.db().Trouble("read the sealed topics", err)
	}
}

// unsealForID lets the function of [DeriveID] or [PreferID] read the plaintext.
func (r *Router) unsealForID(topic string, find func(*message.Message) (string, error)) func(*message.Message) (string, error) {
	if find == nil {
		return nil
	}
	return func(msg *message.Message) (_ string, err error) {
		if sealer := r.db().Sealer; !sealer.Ignores(topic, msg) {
			if msg, err = sealer.Unsealed(msg.Context(), topic, msg); err != nil {
				return "", err
			}
		}
		return find(msg)
	}
}

type openingKey struct{ h *handler }

// openBefore opens the payload outside Dedup, so that no transaction is open while a key is fetched.
// A payload that does not open fails only inside Dedup, which first drops a duplicate and checks the deadline.
func (r *Router) openBefore(h *handler, dedup message.HandlerMiddleware) message.HandlerMiddleware {
	sealer, idNeedsPayload := r.db().Sealer, h.deriveID != nil || h.preferID != nil
	return func(next message.HandlerFunc) message.HandlerFunc {
		next = dedup(next)
		return func(msg *message.Message) ([]*message.Message, error) {
			if sealer.Ignores(h.topic, msg) {
				return next(msg)
			}
			ctx := msg.Context()
			plain, err := sealer.Incoming(ctx, h.topic, msg)
			if err != nil && idNeedsPayload {
				return nil, err
			}
			opened := digest.Opened{Sealer: sealer, Plain: plain, Err: err}
			defer msg.SetContext(ctx)
			msg.SetContext(digest.WithOpened(context.WithValue(ctx, openingKey{h}, opened), opened))
			return next(msg)
		}
	}
}

// givePlaintext is the border in a chain: only what is inside it sees the plaintext.
func (r *Router) givePlaintext(h *handler) message.HandlerMiddleware {
	sealer := r.db().Sealer
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if sealer.Ignores(h.topic, msg) {
				return next(msg)
			}
			ctx := msg.Context()
			o, opened := ctx.Value(openingKey{h}).(digest.Opened)
			if !opened { // the chain has no Dedup
				o.Plain, o.Err = sealer.Incoming(ctx, h.topic, msg)
			}
			if o.Err != nil {
				return nil, o.Err
			}
			return next(seal.WithPlaintext(ctx, msg, o.Plain))
		}
	}
}
