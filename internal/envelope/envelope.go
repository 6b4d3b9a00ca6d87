// Package envelope defines what Millrace adds to a Watermill message: reserved metadata, and limits.
package envelope

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"go.opentelemetry.io/otel/propagation"
)

// Reserved metadata. It travels as headers, so these names are part of the wire format.
const (
	Key         = "millrace_key"
	Tag         = "millrace_tag"
	Tenant      = "millrace_tenant"
	Version     = "millrace_version"
	PublishedAt = "millrace_published_at" // RFC 3339 with nanoseconds
	Unordered   = "millrace_unordered"    // delayed or prepared, so it was meant to wait
	Optional    = "millrace_optional"     // fine to have no subscriber
	After       = "millrace_after"        // a delay asked of the outbox, which removes it
	At          = "millrace_at"           // the same as a time
	Number      = "millrace_number"       // the label of package heal
	Causation   = "causation_id"
	Correlation = "correlation_id" // Watermill's name for it
	ContentType = "content_type"
)

// NewID returns an id that sorts by time, which keeps the indexes on it compact.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Stamp returns a copy of msg, with the time of publishing and the message that caused it, whose tenant it inherits.
func Stamp(ctx context.Context, msg *message.Message) *message.Message {
	if msg.UUID == "" {
		msg.UUID = NewID()
	}
	out := msg.Copy()
	// A handler may have passed these on. They are about the message that it was given.
	for _, key := range [...]string{Unordered, Number, StandInID, UntrustedID, Uncorrected, OwnID} {
		delete(out.Metadata, key)
	}
	out.Metadata[PublishedAt] = time.Now().UTC().Format(time.RFC3339Nano)
	if cause := Current(ctx); cause != nil {
		out.Metadata[Causation] = cause.UUID
		// A very long id from a foreign producer must not make every publish of its handler fail.
		out.Metadata[Correlation] = cmp.Or(out.Metadata[Correlation], Clip(cause.Metadata[Correlation], MaxID), cause.UUID)
		if _, named := out.Metadata[Tenant]; !named && cause.Metadata[Tenant] != "" {
			out.Metadata[Tenant] = Clip(cause.Metadata[Tenant], MaxID)
		}
	}
	propagation.TraceContext{}.Inject(ctx, propagation.MapCarrier(out.Metadata))
	return out
}

// NeedsOutbox reports whether msg asks for an order or a delay, which only the outbox can honour.
func NeedsOutbox(msg *message.Message) bool {
	m := msg.Metadata
	return AsksToWait(m) || cmp.Or(m[Key], m[delay.DelayedUntilKey], m[delay.DelayedForKey]) != ""
}

// Published returns when msg was published, or the zero time if it does not say.
func Published(msg *message.Message) (at time.Time) {
	if text := msg.Metadata[PublishedAt]; text != "" {
		at, _ = time.Parse(time.RFC3339Nano, text)
	}
	return at
}

type currentKey struct{}

// WithCurrent notes the message being handled, which is the cause of whatever is published under ctx.
func WithCurrent(ctx context.Context, msg *message.Message) context.Context {
	return context.WithValue(ctx, currentKey{}, msg)
}

// Current returns the message being handled, or nil.
func Current(ctx context.Context) *message.Message {
	msg, _ := ctx.Value(currentKey{}).(*message.Message)
	return msg
}

// Corrupt holds, in place of all other metadata, stored bytes that could not be decoded.
const Corrupt = "millrace_corrupt_metadata"

// OverLimit says which limit a message exceeded on arrival. With this mark it waits for its turn, and then is poison that holds its key.
const OverLimit = "millrace_over_limit"

// Intact returns an error if msg was damaged in storage, is [OverLimit] or is [Unreadable].
func Intact(msg *message.Message) error {
	if stored, damaged := msg.Metadata[Corrupt]; stored == LogDeleted {
		return errors.New("the payload and the metadata are lost, because someone has deleted its row of the history: restore that from a backup, and replay with that payload")
	} else if damaged {
		return errors.New("the stored metadata is corrupt: a replay goes on without it")
	}
	if cause := msg.Metadata[OverLimit]; cause != "" {
		return errors.New(Text(cause, 500))
	}
	return checkReadable(msg)
}

// LogDeleted is what [Corrupt] holds if the message's content was in a row of the history that has gone.
const LogDeleted = "deleted"

// These are exported by package backends.
var (
	ErrUnroutable = errors.New("no subscription receives this topic")
	ErrRefused    = errors.New("refused by the transport")
)

// CountsAsSent reports whether a transport's answer lets the sender be done with msg.
// An optional message needs no subscriber.
func CountsAsSent(msg *message.Message, answer error) bool {
	return answer == nil || errors.Is(answer, ErrUnroutable) && msg.Metadata[Optional] != ""
}
