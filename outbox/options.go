package outbox

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// An Option describes one message. An id, a key and the name of a header have at most 255 bytes each, and all headers together 64 KiB.
// Past a limit, publishing fails with [ErrInvalid].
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

// ID gives the message a business id, such as "PAYMENT:42". Each handler takes one id of a topic once, however often it is published.
// A later message with the same id and another payload waits for an operator. An empty id makes the publish fail with [ErrInvalid].
func ID(id string) Option {
	return func(msg *message.Message) {
		delete(msg.Metadata, envelope.EmptyID)
		if msg.UUID = id; id == "" {
			msg.Metadata[envelope.EmptyID] = "1"
		}
	}
}

// Key puts the message in order with the topic's other messages of that key, for ordered handlers.
func Key(key string) Option { return Metadata(envelope.Key, key) }

// Tag labels the message, so that a handler can take only some of a topic.
func Tag(tag string) Option { return Metadata(envelope.Tag, tag) }

// Tenant says whose message it is. At each handler the tenants that have work take turns, and messages with no tenant are one tenant.
// What a handler publishes has the tenant of the message that it handles, unless this option names another, or "" for none.
func Tenant(name string) Option { return Metadata(envelope.Tenant, name) }

// Optional says that it is fine if nobody subscribes. Otherwise such a message waits, then is poison.
func Optional() Option { return Metadata(envelope.Optional, "1") }

// Metadata sets a header. Keys that begin with "millrace_" are reserved.
func Metadata(key, value string) Option {
	return func(msg *message.Message) { msg.Metadata[key] = value }
}

// After delays the message by d, counted on the database's clock from the publish.
// The message joins its key's order when it is due.
// Watermill's own delay metadata is honoured too.
func After(d time.Duration) Option { return Metadata(envelope.After, d.String()) }

// At delays the message until t on the database's clock. It joins its key's order then.
func At(t time.Time) Option { return Metadata(envelope.At, t.UTC().Format(time.RFC3339Nano)) }

// Deadline is the time, on the database's clock, after which no handler may start on the message.
// A handler that has not handled it by then gets it as poison, so its compensation runs. The zero time sets no deadline.
//
// A late message still leaves the outbox, so that each handler can compensate. The check is part of the Dedup middleware.
// A raw handler that passes its metadata on gives the new message the same deadline.
func Deadline(t time.Time) Option {
	if t.IsZero() {
		return func(*message.Message) {}
	}
	return Metadata(envelope.Deadline, t.UTC().Format(time.RFC3339Nano))
}

// DeadlineAfter is [Deadline], counted from the publish.
func DeadlineAfter(d time.Duration) Option { return Metadata(envelope.DeadlineAfter, d.String()) }
