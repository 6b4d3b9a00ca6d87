package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

// Topic is a named stream of values of one type. It is a plain value, meant for a package-level
// variable that publishers and handlers share.
type Topic[T any] struct {
	name         string
	codec        Codec[T]
	version      int
	upcasters    []Upcaster
	optional     bool
	requireID    bool
	copiesDiffer bool
	sealed       bool
	renamed      string // the name in the code, if name is an earlier one
	cloud        *CloudEvents
	// These are set by NewEvent.
	event        string
	isEvent      bool
	streamSealed bool
}

// NewTopic returns a topic whose values travel as JSON. A Topic[[]byte] passes bytes untouched.
// A name has 1 to 100 characters of A-Z a-z 0-9 _ . : -
//
// No value may change on its way. So a type that JSON cannot hold is refused, such as one with an unexported field.
// A payload is poison if it lacks a field and has an unknown one, has none of the fields, or has null for a number.
// A pointer, omitempty or omitzero marks a field as optional.
// An optional field must not be there under a similar name, or only inside a wrapper.
//
// A payload is also poison if it has one name twice, text that is not UTF-8, a number that a float or an any would round,
// or the wrong length for an array. The rules hold at every depth. A type with its own UnmarshalJSON decides which fields it needs,
// and one with methods for both directions also decides its precision. A value in an any arrives in its JSON form, so an int arrives as a float64.
// A [time.Time] keeps its instant and its offset, but not the name of its zone. It is read as RFC 3339, also with a space for the T, or an offset such as +0100.
func NewTopic[T any](name string) Topic[T] {
	return Topic[T]{name: name, codec: defaultCodec[T](), version: 1}
}

// Name returns the topic's name.
func (t Topic[T]) Name() string { return t.name }

// WithCodec returns the topic with another encoding, such as that of package protobuf.
func (t Topic[T]) WithCodec(codec Codec[T]) Topic[T] {
	t.codec = codec
	return t
}

// WithVersion returns the topic at a version; the first is 1. The last upcaster turns the previous
// version into this one, the one before it the version before that, and so on.
//
// A message that is too old for the upcasters is poison. One that is too new goes on to the
// handler's later attempts, since a deploy may be under way.
func (t Topic[T]) WithVersion(version int, upcasters ...Upcaster) Topic[T] {
	t.version, t.upcasters = version, upcasters
	return t
}

// Optional returns a copy of the topic whose messages count as sent even if there is no subscriber. Without it, such a message
// waits in the outbox for one, and in the end is poison.
func (t Topic[T]) Optional() Topic[T] {
	t.optional = true
	return t
}

// RequireID returns the topic as one that refuses to publish a message with no [outbox.ID].
// The error matches [outbox.ErrInvalid]. Otherwise such a message gets a random id, and a duplicate of it is not recognised.
func (t Topic[T]) RequireID() Topic[T] {
	t.requireID = true
	return t
}

// CopiesMayDiffer returns the topic as one on which the first message with an id stands, and later ones are dropped whatever they hold.
// Use it where copies differ by design, as a webhook's do. Otherwise a later message with another payload waits for an operator.
func (t Topic[T]) CopiesMayDiffer() Topic[T] {
	t.copiesDiffer = true
	return t
}

func (t Topic[T]) check() error {
	if t.codec == nil {
		return errors.New("the topic has no codec: make it with NewTopic")
	}
	if t.version <= len(t.upcasters) {
		return fmt.Errorf("topic %s at version %d has %d upcasters: the version must be at least 1, and greater than the number of upcasters", t.name, t.version, len(t.upcasters))
	}
	if t.isEvent {
		if err := envelope.CheckName("event", t.event); err != nil {
			return err
		}
		if t.sealed != t.streamSealed {
			return fmt.Errorf("event %s cannot be sealed alone, because all events of %s share one topic: call Sealed on its stream", t.event, t.name)
		}
	}
	return cmp.Or(t.checkTypes(), t.checkCloudEvents(), envelope.CheckName("topic", t.name))
}

// Message encodes a value. Use it to publish many in one statement with [outbox.Outbox.Add], or to
// return messages from a raw handler. The payload of a sealed topic is still plaintext: a router's outbox seals it,
// and Millrace's other publishers refuse it.
func (t Topic[T]) Message(value T, opts ...outbox.Option) (*message.Message, error) {
	if err := t.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", outbox.ErrInvalid, err)
	}
	payload, err := t.payloadOf(value, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: encode a message of %s: %w", outbox.ErrInvalid, t.name, err)
	}
	msg := message.NewMessage("", payload)
	for _, opt := range opts {
		opt(msg)
	}
	if envelope.IsTombstone(msg) {
		if err := checkTombstone(value, msg); err != nil {
			return nil, fmt.Errorf("%w: a tombstone of %s: %w", outbox.ErrInvalid, t.name, err)
		}
	}
	if t.renamed != "" {
		msg.Metadata[envelope.TopicInCode] = t.renamed
	}
	if t.copiesDiffer {
		msg.Metadata[envelope.CopiesDiffer] = "1"
	}
	if msg.UUID == "" {
		if t.requireID {
			return nil, fmt.Errorf("%w: topic %s requires an id, and outbox.ID is missing", outbox.ErrInvalid, t.name)
		}
		msg.UUID = envelope.NewID()
	}
	if err := envelope.CheckID(msg); err != nil {
		return nil, err
	}
	if own := t.tag(); own != "" {
		if tag := msg.Metadata[envelope.Tag]; tag != "" && tag != own {
			return nil, fmt.Errorf("%w: the tag of event %s is its name: remove outbox.Tag", outbox.ErrInvalid, own)
		}
		msg.Metadata[envelope.Tag] = own
	}
	if contentType := t.codec.ContentType(); contentType != "" {
		msg.Metadata[envelope.ContentType] = contentType
	}
	if t.version > 1 {
		msg.Metadata[envelope.Version] = strconv.Itoa(t.version)
	}
	if t.optional {
		outbox.Optional()(msg)
	}
	if t.sealed {
		msg.Metadata[envelope.MustSeal] = "1"
	}
	if t.cloud != nil {
		if err := t.writeEvent(msg); err != nil {
			return nil, fmt.Errorf("%w: %w", outbox.ErrInvalid, err)
		}
	}
	return msg, nil
}

// Decode returns the value in a message, upcast to the topic's version. Its error is marked for [middleware.Retry]:
// that of a codec or an upcaster is permanent, unless it is a [middleware.Outage] or [middleware.NotNow].
func (t Topic[T]) Decode(msg *message.Message) (value T, err error) {
	if err := t.check(); err != nil {
		return value, err
	}
	if tag := msg.Metadata[envelope.Tag]; t.isEvent && tag != t.event {
		return value, middleware.Permanent(fmt.Errorf("the message is event %q, not %s", envelope.Clip(tag, 120), t.event))
	}
	if seal.IsSealed(msg.Payload) && !seal.WasOpened(msg.Context()) {
		return value, middleware.Permanent(errors.New("the payload is sealed: handle it with a router that has the keys, or open it with Router.Unseal"))
	}
	if envelope.IsTombstone(msg) { // it is the same in every version and encoding
		return decodeTombstone[T]()
	}
	c, err := t.contentOf(msg)
	if err != nil {
		return value, middleware.Permanent(err)
	}
	version := 1
	if text := c.version; text != "" {
		if version, err = strconv.Atoi(text); err != nil {
			return value, middleware.Permanent(fmt.Errorf("the message's version %q is not a number", envelope.Clip(text, 20)))
		}
	}
	oldest := t.version - len(t.upcasters)
	switch {
	case version > t.version:
		return value, middleware.Later(fmt.Errorf("the message is version %d and this handler knows up to %d: deploy a newer one", version, t.version))
	case version < oldest:
		return value, middleware.Permanent(fmt.Errorf("the message is version %d and the topic's upcasters start at %d: add the missing ones", version, oldest))
	}
	if version == t.version && msg.Metadata[envelope.Uncorrected] == "" { // an upcaster or an operator may change the encoding
		if err := t.checkContent(c.contentType); err != nil {
			return value, middleware.Permanent(withFraming(msg, c.data, err))
		}
	}
	payload := c.data
	if payload == nil { // so that a Topic[[]byte] gets nil only for a tombstone
		payload = []byte{}
	}
	for i, upcast := range t.upcasters[version-oldest:] {
		if payload, err = upcast(payload); err != nil {
			return value, undecodable(msg, c.data, fmt.Sprint("upcast from version ", version+i), err)
		}
	}
	if value, err = t.codec.Unmarshal(payload); err != nil {
		return value, undecodable(msg, c.data, fmt.Sprintf("decode the payload as %T", value), err)
	}
	return value, nil
}

// undecodable marks the error of a codec or an upcaster, which cannot know that the payload was sealed.
func undecodable(msg *message.Message, payload []byte, step string, err error) error {
	if seal.WasOpened(msg.Context()) {
		err = seal.Unquoted(err)
	}
	return fault.PermanentUnlessOutage(withFraming(msg, payload, fmt.Errorf("%s: %w", step, err)))
}

// Publish writes a message in tx, so that it is sent if and only if tx commits. It never waits for
// the transport. After an error that matches [outbox.ErrInvalid], tx is still usable.
func (t Topic[T]) Publish(ctx context.Context, r *Router, tx outbox.Tx, value T, opts ...outbox.Option) error {
	return t.create(ctx, r, value, opts, func(ctx context.Context, msg *message.Message) error { return r.outbox.Add(ctx, tx, t.name, msg) })
}

// create encodes a value, and calls write in the span of the message's creation.
func (t Topic[T]) create(ctx context.Context, r *Router, value T, opts []outbox.Option, write func(context.Context, *message.Message) error) error {
	msg, err := t.Message(value, opts...)
	if err != nil {
		return err
	}
	if err := r.db().Catalog.Check(t.name, t.event, msg.Metadata[envelope.Tag], t.version, reflect.TypeFor[T]()); err != nil {
		return fmt.Errorf("%w: %w", outbox.ErrInvalid, err)
	}
	return r.tracing.Create(ctx, t.name, msg, func(ctx context.Context) error { return write(ctx, msg) })
}

// Cancel withdraws a delayed message in tx. See [outbox.Outbox.Cancel].
func (t Topic[T]) Cancel(ctx context.Context, r *Router, tx outbox.QueryTx, id string) (outbox.CancelResult, error) {
	return r.outbox.Cancel(ctx, tx, t.name, t.MessageID(id))
}
