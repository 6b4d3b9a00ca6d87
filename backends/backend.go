// Package backends defines what Millrace needs from a transport.
//
// The packages amqp, kafka, nats, redis, rocketmq and sql below this one implement it, [Wrap] adapts any other Watermill
// Pub/Sub, and [github.com/millrace-go/millrace/backends/backendtest] checks a new one.
//
// A backend is thin: a [Driver] under a [Core]. It delivers at least once; order, delay, retry and deduplication live above it.
package backends

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// The answers of [Backend.Send], matched with [errors.Is]. Any other error means that the transport
// is unavailable, and that the message may or may not have arrived.
var (
	// ErrUnroutable means that no subscription would receive the message.
	ErrUnroutable = envelope.ErrUnroutable
	// ErrRefused means that the transport is up and will not take this message or subscription as it is.
	ErrRefused = envelope.ErrRefused
	// ErrFull is back-pressure: send the message again later.
	ErrFull = errors.New("the transport is full")
	// ErrDenied is an outage of one topic or subscription: the user lacks a permission, or its token
	// has expired. It says nothing about the message, so send that again later.
	ErrDenied = errors.New("the transport denies this user")
)

// Refusal marks cause as an [ErrRefused]. It returns nil if cause is nil.
func Refusal(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrRefused, cause)
}

// Backend is a transport. Its methods are safe for concurrent use.
type Backend interface {
	// Publish is Send for Watermill code. It honours the first message's context.
	message.Publisher
	// Subscribe is Declare and Consume for Watermill code, in the backend's configured consumer group.
	message.Subscriber

	// Send returns one answer for each message, in order: nil once the transport has durably
	// taken and routed it. One bad message does not fail its neighbours. Send returns soon
	// after ctx ends, and does not change the messages. It answers ErrRefused for a message with
	// the metadata millrace_must_seal, which is the plaintext of a sealed topic.
	Send(ctx context.Context, batch []Outgoing) []error

	// Declare makes the subscription durable: from now on it collects its topic's messages.
	// An error that matches ErrRefused needs a person. After any other error the backend
	// declares the subscription itself, before its next send.
	Declare(ctx context.Context, sub Subscription) error

	// Consume delivers a declared subscription's messages, up to sub.Prefetch unacknowledged at
	// once, and waits out outages. Consumers of one subscription compete. A nacked message
	// comes again. When ctx ends, the acks given so far are passed on, the contexts of the
	// other messages are cancelled, those return to the transport, and the channel is closed.
	Consume(ctx context.Context, sub Subscription) (<-chan *message.Message, error)

	// Ping reports whether the transport can take messages now.
	Ping(ctx context.Context) error
}

// Outgoing is a message and the topic it goes to.
type Outgoing struct {
	Topic   string
	Message *message.Message
}

// HealingTopic is the topic of the subscriptions that are Transient. All services share it.
const HealingTopic = "millrace_healing"

// Subscription is one handler's durable share of a topic.
type Subscription struct {
	Service, Handler, Topic string

	// Ordered asks that messages of one key first arrive in the order they were sent, across
	// all consumers. Millrace never nacks the messages of an ordered subscription.
	Ordered bool

	// Transient marks the subscription through which services heal what the transport has lost. Its messages are
	// worthless after a minute, so the transport should not keep them for a service that has stopped.
	Transient bool

	// Prefetch bounds the unacknowledged messages of one consumer. Zero means the backend's default.
	Prefetch int
	// PrefetchBytes bounds the size of those messages together, as well as the backend can. Zero means the backend's default.
	PrefetchBytes int
}

// Manager is implemented by backends whose subscriptions an operator can inspect and remove.
type Manager interface {
	// Backlog counts the messages that wait in the transport for the subscription.
	Backlog(ctx context.Context, sub Subscription) (int64, error)

	// Remove stops the subscription from collecting, passes what it still holds to keep, in
	// order and in batches, and deletes it. A batch leaves the transport only after keep has
	// returned nil. Stop the subscription's consumers first. Removing twice is no error.
	Remove(ctx context.Context, sub Subscription, keep func([]*message.Message) error) error
}

// Inspector is implemented by backends that can tell how their broker may lose a subscription's messages.
type Inspector interface {
	// Inspect asks the broker. It changes nothing, and needs no consumer.
	Inspect(ctx context.Context, sub Subscription) (Storage, error)
}

// Storage is how a broker keeps the messages of a subscription.
type Storage struct {
	// Retention is the age at which the broker deletes an unread message. Zero means never, or not known.
	Retention time.Duration
	// Oldest is when the broker took the oldest unread message. It is zero if there is none, or if Retention is zero.
	Oldest time.Time
	// Risks has a sentence for each setting by which the broker can lose a confirmed message. Each names the fix.
	Risks []string
}

// DeadLetterSource is implemented by backends whose broker can give up on a message by itself.
type DeadLetterSource interface {
	// DeadLetters delivers, like Consume, what the broker dropped from the service's subscriptions.
	DeadLetters(ctx context.Context, service string) (<-chan DeadLetter, error)
}

// DeadLetter is a message that the broker dropped. Ack it once it is stored.
type DeadLetter struct {
	Handler, Topic string
	// Reason is "rejected", "expired", "overflowed" or "delivery_limit".
	Reason  string
	Message *message.Message
}

type firstDeliveryKey struct{}

// WithFirstDelivery marks a message's context: no consumer has seen this message before.
// A message without the mark may be the one that crashed a process, so the router moves it to the
// handler's SQL queue, where crashes are counted. A backend that cannot tell sets no mark.
func WithFirstDelivery(ctx context.Context) context.Context {
	return context.WithValue(ctx, firstDeliveryKey{}, true)
}

// IsFirstDelivery reports whether [WithFirstDelivery] marked ctx.
func IsFirstDelivery(ctx context.Context) bool { return ctx.Value(firstDeliveryKey{}) != nil }

var errNeedsSealing = Refusal(envelope.ErrNeedsSealing)

// Publish sends messages with send, which is a [Backend.Send], and joins the failures.
// It is how a backend implements [message.Publisher]. It sends nothing if a message of a sealed topic is still plaintext.
func Publish(send func(context.Context, []Outgoing) []error, topic string, messages ...*message.Message) error {
	if len(messages) == 0 {
		return nil
	}
	batch := make([]Outgoing, len(messages))
	for i, msg := range messages {
		if envelope.NeedsSealing(msg) { // here too, for the backends of other authors
			return errNeedsSealing
		}
		batch[i] = Outgoing{Topic: topic, Message: msg}
	}
	return errors.Join(send(messages[0].Context(), batch)...)
}
