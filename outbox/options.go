package outbox

import (
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
)

// An Option describes one message.
type Option func(*message.Message)

// NewMessage returns a Watermill message with options. Without [ID] it gets a time-ordered UUID.
func NewMessage(payload []byte, opts ...Option) *message.Message {
	msg := message.NewMessage("", payload)
	for _, opt := range opts {
		opt(msg)
	}
	if msg.UUID == "" {
		msg.UUID = envelope.NewID()
	}
	return msg
}

// ID gives the message a business id, such as "PAYMENT:42". Each handler takes one id of a topic
// once, however often it is published.
func ID(id string) Option { return func(msg *message.Message) { msg.UUID = id } }

// Key puts the message in order with the topic's other messages of that key, for ordered handlers.
func Key(key string) Option { return Metadata(envelope.Key, key) }

// Tag labels the message, so that a handler can take only some of a topic.
func Tag(tag string) Option { return Metadata(envelope.Tag, tag) }

// Optional says that it is fine if nobody subscribes. Otherwise such a message waits, then is poison.
func Optional() Option { return Metadata(envelope.Optional, "1") }

// Metadata sets a header. Keys that begin with "millrace_" are reserved.
func Metadata(key, value string) Option {
	return func(msg *message.Message) { msg.Metadata[key] = value }
}

// After delays the message by d, counted on the database's clock from the publish.
// A delayed message stands outside its key's order.
func After(d time.Duration) Option { return Metadata(envelope.After, d.String()) }

// At delays the message until t on the database's clock. It stands outside its key's order.
func At(t time.Time) Option { return Metadata(envelope.At, t.UTC().Format(time.RFC3339Nano)) }

// schedule turns the delay that a message asks for into its row's due time.
func schedule(row *queue.Row) (err error) {
	metadata := row.Message.Metadata
	switch {
	case metadata[envelope.At] != "":
		row.At, err = time.Parse(time.RFC3339Nano, metadata[envelope.At])
	case metadata[envelope.After] != "":
		row.After, err = time.ParseDuration(metadata[envelope.After])
	case metadata[delay.DelayedUntilKey] != "" || metadata[delay.DelayedForKey] != "":
		row.After, row.At, err = watermillDelay(metadata)
	}
	if err != nil {
		return fmt.Errorf("%w: bad delay: %w", ErrInvalid, err)
	}
	if row.After > 0 || !row.At.IsZero() {
		row.Lane, metadata[envelope.Unordered] = 0, "1"
	}
	// A handler that passes this metadata on must not delay its own message by it.
	maps.DeleteFunc(metadata, func(key, _ string) bool { return key == envelope.At || key == envelope.After })
	return nil
}

// watermillDelay reads Watermill's two keys. Its time is cut to whole seconds and its duration may
// be stale, so the earlier of their upper bounds is the closest that is never early.
func watermillDelay(metadata message.Metadata) (after time.Duration, at time.Time, err error) {
	if text := metadata[delay.DelayedForKey]; text != "" {
		if after, err = time.ParseDuration(text); err != nil {
			return 0, at, err
		}
	}
	text := metadata[delay.DelayedUntilKey]
	if text == "" {
		return after, at, nil
	}
	if at, err = time.Parse(time.RFC3339, text); err != nil {
		return 0, at, err
	}
	switch left := time.Until(at.Add(time.Second)); {
	case left <= 0:
		return 0, time.Time{}, nil
	case after > 0 && after < left && after >= time.Until(at):
		return after, time.Time{}, nil
	default:
		return 0, at.Add(time.Second), nil
	}
}
