// Package seal encrypts payloads and saga state with AES-256-GCM.
package seal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

// The modes of a topic, in the order in which a topic with traffic goes through them.
const (
	// ModeAccept opens sealed payloads, and publishes plaintext.
	ModeAccept = "accept"
	// ModeSeal publishes sealed payloads, and still accepts plaintext.
	ModeSeal = "seal"
	// ModeRequire also refuses plaintext.
	ModeRequire = "require"
)

// ErrUnknownKey is exported by package router.
var ErrUnknownKey = errors.New("no key has this id")

type keyError struct{ error }

func (e keyError) Unwrap() error { return e.error }

// LacksKey reports whether err is about a key that is unknown, or cannot be fetched.
func LacksKey(err error) bool {
	_, lacks := errors.AsType[keyError](err)
	return lacks
}

// Keys is router.Keys.
type Keys interface {
	Current(ctx context.Context, topic string) (id string, err error)
	Key(ctx context.Context, id string) ([]byte, error)
}

// A Sealer knows which topics are sealed, and keeps their keys. On a nil Sealer no topic is sealed.
//
// Its errors say whose fault they are. Trouble with the source of the keys is an outage, and bad data is permanent.
// An unknown key uses attempts: a deploy may bring the key, but a forged id must not wait for ever.
type Sealer struct {
	modes         map[string]string
	current, byID *cache
	stop          context.CancelFunc
}

// New returns a sealer for the topics in modes.
func New(modes map[string]string, keys Keys, log *slog.Logger) *Sealer {
	life, stop := context.WithCancel(context.Background())
	s := &Sealer{modes: maps.Clone(modes), stop: stop}
	s.byID = newCache(life, log, func(ctx context.Context, id string) (*key, error) {
		secret, err := keys.Key(ctx, id)
		if err != nil {
			return nil, err
		}
		return newKey(id, secret)
	})
	s.current = newCache(life, log, func(ctx context.Context, topic string) (*key, error) {
		id, err := keys.Current(ctx, topic)
		if err != nil {
			return nil, err
		}
		if envelope.CheckName("key", id) != nil { // not quoted: it may be the key itself
			return nil, errors.New("its id must have 1 to 100 characters of A-Z a-z 0-9 _ . : -")
		}
		return s.key(ctx, id)
	})
	return s
}

// Close ends the fetches that are under way.
func (s *Sealer) Close() error {
	s.stop()
	return nil
}

// Mode returns "" for a topic that has nothing to do with sealing.
func (s *Sealer) Mode(topic string) string {
	if s == nil {
		return ""
	}
	mode := s.modes[topic]
	if mode == "" && isSagaTopic(topic) { // a participant seals its reply whenever the command was sealed
		return ModeAccept
	}
	return mode
}

func isSagaTopic(topic string) bool { return strings.HasPrefix(topic, envelope.SagaTopicPrefix) }

// Opens reports whether the topic's sealed payloads are opened for its handlers.
func (s *Sealer) Opens(topic string) bool { return s.Mode(topic) != "" }

// Seals reports whether the topic's payloads are sealed when they are published.
func (s *Sealer) Seals(topic string) bool { return s.Mode(topic) == ModeSeal || s.Requires(topic) }

// Requires reports whether plaintext is refused on the topic.
func (s *Sealer) Requires(topic string) bool { return s.Mode(topic) == ModeRequire }

// Warm fetches the keys that seal, so that no transaction has to wait for them.
func (s *Sealer) Warm(ctx context.Context, failed func(error)) {
	var fetching sync.WaitGroup
	for topic := range s.modes {
		if s.Seals(topic) {
			fetching.Go(func() {
				if _, err := s.currentKey(ctx, topic); err != nil {
					failed(err)
				}
			})
		}
	}
	fetching.Wait()
}

type sealedKey struct{}

// AlreadySealed returns a context under which [Sealer.Outgoing] changes nothing.
// The payload itself cannot say that, because a user's bytes can look like anything.
func AlreadySealed(ctx context.Context) context.Context {
	return context.WithValue(ctx, sealedKey{}, true)
}

// Outgoing returns a payload as it must be stored and sent.
func (s *Sealer) Outgoing(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	if !s.Seals(topic) || ctx.Value(sealedKey{}) != nil {
		return payload, nil
	}
	return s.Seal(ctx, topic, topic, payload)
}

// Incoming returns a payload as the topic's handlers must get it.
func (s *Sealer) Incoming(ctx context.Context, topic string, payload []byte) ([]byte, error) {
	switch {
	case IsSealed(payload) && s.Opens(topic):
		return s.Open(ctx, topic, payload)
	case !s.Requires(topic), len(payload) == 0 && isSagaTopic(topic): // a saga's timers and refusals have no payload
		return payload, nil
	}
	return nil, fault.Permanent.Mark(fmt.Errorf("the payload is plaintext, and topic %s requires sealed ones: seal the topic in its publisher too", topic))
}

// Seal encrypts with the topic's current key. The result opens only for the same place.
func (s *Sealer) Seal(ctx context.Context, topic, place string, plain []byte) ([]byte, error) {
	k, err := s.currentKey(ctx, topic)
	if err != nil {
		return nil, err
	}
	return k.seal(place, plain)
}

// Open undoes [Sealer.Seal].
func (s *Sealer) Open(ctx context.Context, place string, data []byte) ([]byte, error) {
	p, err := split(data)
	if err != nil {
		return nil, err
	}
	k, err := s.key(ctx, p.keyID)
	if err != nil {
		return nil, err
	}
	plain, err := k.open(place, p)
	return plain, fault.Permanent.Mark(err)
}

// DigestKey returns the secret for digests of payloads that are sealed with a key. A digest without a secret would let a reader test guesses.
// The secret tells nothing about the key. Callers share the slice, and must not change it. The errors are those of [Sealer.Open].
func (s *Sealer) DigestKey(ctx context.Context, keyID string) ([]byte, error) {
	k, err := s.key(ctx, keyID)
	if err != nil {
		return nil, err
	}
	return k.digest, nil
}

func (s *Sealer) currentKey(ctx context.Context, topic string) (*key, error) {
	k, err := s.current.get(ctx, topic)
	if err != nil {
		return nil, fault.Outage.Mark(keyError{fmt.Errorf("get the key that seals %s: %w", topic, err)})
	}
	return k, nil
}

func (s *Sealer) key(ctx context.Context, id string) (*key, error) {
	if s == nil {
		return nil, keyError{fmt.Errorf("get key %s: %w: the config has no encryption.topics", id, ErrUnknownKey)}
	}
	switch k, err := s.byID.get(ctx, id); {
	case errors.Is(err, ErrUnknownKey):
		return nil, fault.Own.Mark(keyError{fmt.Errorf("get key %s: %w", id, err)})
	case err != nil:
		return nil, fault.Outage.Mark(keyError{fmt.Errorf("get key %s: %w", id, err)})
	default:
		return k, nil
	}
}
