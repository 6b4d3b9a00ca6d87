package router

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/middleware"
)

// Info describes the message that a handler is running for.
type Info struct {
	// ID, Key, Tag and Tenant are those of the options in package outbox. Only ID is always set.
	ID, Key, Tag, Tenant string
	// RoutingKey is the key that the message had on AMQP. On another transport it is the one given to [outbox.RoutingKey].
	RoutingKey string
	// Attempt counts from 1, and starts again after a replay.
	Attempt int
	// PublishedAt is zero if the producer did not say.
	PublishedAt time.Time
	// Deadline is zero if the message has none. Pass it to [outbox.Deadline] to give it to the next message.
	Deadline time.Time
	// IdempotencyKey is the same for every delivery of this message to this handler, and for no other.
	IdempotencyKey string
	// Metadata is a copy of the message's headers.
	Metadata message.Metadata
	// CloudEvent has the attributes of a CloudEvent, such as "id", "source" and "subject". It is nil for any other message.
	CloudEvent map[string]string
}

// Message describes the message in a handler's context. Elsewhere it returns the zero Info.
func Message(ctx context.Context) Info {
	msg := envelope.Current(ctx)
	if msg == nil {
		return Info{}
	}
	deadline, _ := envelope.DeadlineOf(msg.Metadata) // a handler never gets a message with a bad one
	return Info{
		ID: msg.UUID, Key: msg.Metadata[envelope.Key], Tag: msg.Metadata[envelope.Tag], Tenant: msg.Metadata[envelope.Tenant],
		RoutingKey: cmp.Or(msg.Metadata[envelope.AMQPRoutingKey], msg.Metadata[envelope.RoutingKey]),
		Attempt:    middleware.Attempt(ctx), PublishedAt: envelope.Published(msg), Deadline: deadline,
		IdempotencyKey: middleware.IdempotencyKey(ctx), Metadata: maps.Clone(msg.Metadata), CloudEvent: eventAttributes(ctx, msg),
	}
}
