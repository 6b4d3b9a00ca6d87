package seal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

type sealedKey struct{}

// AlreadySealed returns a context under which [Sealer.Outgoing] changes nothing.
// The payload itself cannot say that, because a user's bytes can look like anything.
func AlreadySealed(ctx context.Context) context.Context {
	return context.WithValue(ctx, sealedKey{}, true)
}

// Outgoing changes a message to what must be stored and sent. It replaces the payload, and does not write to its bytes.
// Its errors are outages: the message is not at fault, so a handler that publishes it must wait for the corrected config.
func (s *Sealer) Outgoing(ctx context.Context, topic string, msg *message.Message) error {
	defer s.refreshSoon()
	if err := s.CheckRename(topic, msg.Metadata[envelope.TopicInCode]); err != nil {
		return fault.Outage.Mark(keyError{err})
	}
	delete(msg.Metadata, envelope.TopicInCode)
	switch {
	case isSagaSignal(topic, msg):
		delete(msg.Metadata, envelope.MustSeal)
		return nil
	case envelope.NeedsSealing(msg):
		// Not ModeRequire: what the running handlers take must not depend on when the first message is published.
		if err := s.declare(topic, ModeSeal); err != nil {
			return fault.Outage.Mark(keyError{err})
		}
	case ctx.Value(sealedKey{}) != nil:
		return nil
	case IsSealed(msg.Payload) && (s.keys == nil || !s.Seals(topic)): // such as a copy for a poison topic
		return nil
	case !s.Seals(topic):
		if err := s.CheckClear(topic, msg.Metadata[envelope.Tag]); err != nil {
			return fault.Outage.Mark(keyError{err})
		}
		return nil
	}
	sealed, err := s.Seal(ctx, topic, topic, msg.Payload)
	if err != nil {
		return err
	}
	msg.Payload = sealed
	delete(msg.Metadata, envelope.MustSeal)
	return nil
}

// CheckRename refuses a config that lists a renamed topic only under its new name, which no message travels under.
func (s *Sealer) CheckRename(topic, inCode string) error {
	if listed := s.topics.Load().listed; inCode != "" && listed[inCode] != "" && listed[topic] == "" {
		return fmt.Errorf("encryption.topics has %s, whose messages travel as %s: list it under that name", inCode, topic)
	}
	return nil
}

// isSagaSignal is true for a saga's timers and refusals, which have no payload to hide.
func isSagaSignal(topic string, msg *message.Message) bool {
	return len(msg.Payload) == 0 && strings.HasPrefix(topic, envelope.SagaTopicPrefix)
}

// Ignores reports that neither the topic nor the payload has anything to do with sealing. It is quick.
func (s *Sealer) Ignores(topic string, msg *message.Message) bool {
	return !IsSealed(msg.Payload) && s.Mode(topic) == ""
}

// Incoming returns a payload as the topic's handlers must get it, which is never as ciphertext.
func (s *Sealer) Incoming(ctx context.Context, topic string, msg *message.Message) ([]byte, error) {
	if !IsSealed(msg.Payload) {
		if s.Requires(topic) && !isSagaSignal(topic, msg) {
			return nil, fault.Permanent.Mark(fmt.Errorf("the payload is plaintext, and topic %s requires sealed ones: seal the topic in its publisher too", topic))
		}
		return msg.Payload, nil
	}
	plain, err := s.Open(ctx, topic, msg.Payload)
	// A poison topic carries what was sealed for another. Anyone can write the header that says so, and so the config must agree.
	origin, listed := msg.Metadata[envelope.PoisonedTopic], s.topics.Load().listed[topic]
	switch {
	case origin == "":
	case err == nil && IsSealed(plain):
		return s.Open(ctx, origin, plain)
	case errors.Is(err, errMismatch) && (listed == ModeAccept || listed == ModeSeal):
		return s.Open(ctx, origin, msg.Payload)
	case errors.Is(err, errMismatch):
		err = fmt.Errorf("%w; if %s is a poison topic whose handlers may read other topics, add `%[2]s: accept` to encryption.topics", err, topic)
	}
	return plain, err
}

// Unsealed returns a copy of msg with the plaintext. The original stays sealed, because retries and poison store it.
func (s *Sealer) Unsealed(ctx context.Context, topic string, msg *message.Message) (*message.Message, error) {
	plain, err := s.Incoming(ctx, topic, msg)
	if err != nil {
		return nil, err
	}
	return WithPlaintext(ctx, msg, plain), nil
}

// WithPlaintext returns a copy of msg with the result of [Sealer.Incoming], under ctx.
func WithPlaintext(ctx context.Context, msg *message.Message, plain []byte) *message.Message {
	if IsSealed(msg.Payload) {
		ctx = Opened(ctx)
	}
	own := msg.Copy()
	own.Payload = plain
	own.SetContext(ctx)
	return own
}
