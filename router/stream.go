package router

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/middleware"
)

// A Stream is one topic that carries several types of event. They share one order for each key,
// which separate topics and separate handlers do not.
type Stream struct {
	name, renamed string
	sealed        bool
}

// NewStream returns a stream. Its name is its topic's.
func NewStream(name string) Stream { return Stream{name: name} }

// Name returns the name of the stream's topic.
func (s Stream) Name() string { return s.name }

// NewEvent returns one type of event of a stream. Use it like any other topic. Its name travels as the message's tag,
// and a handler that is registered on it takes only this type.
//
// A message's id must be unique in the whole stream, and not only among the events of its type.
func NewEvent[T any](stream Stream, name string) Topic[T] {
	t := NewTopic[T](stream.name)
	t.event, t.isEvent, t.renamed = name, true, stream.renamed
	t.sealed, t.streamSealed = stream.sealed, stream.sealed
	return t
}

// Event returns the name that was given to [NewEvent], or "" for a topic from [NewTopic].
func (t Topic[T]) Event() string { return t.event }

// A Case says what a stream's handler does with one type of event.
type Case struct {
	topic, event string
	sealed       bool
	mistake      error
	takes        catalog.Message
	// At most one of these is set.
	inTx     func(context.Context, *sql.Tx, *message.Message) error
	external func(context.Context, *message.Message) error
}

// Do returns the case that runs fn in the handler's transaction, as [Topic.Handle] does.
func (t Topic[T]) Do(fn func(ctx context.Context, tx *sql.Tx, value T) error) Case {
	c := t.newCase(fn == nil)
	c.inTx = func(ctx context.Context, tx *sql.Tx, msg *message.Message) error {
		value, err := t.Decode(msg)
		if err != nil {
			return err
		}
		return fn(ctx, tx, value)
	}
	return c
}

// DoExternal returns the case that runs fn with no transaction, as [Topic.HandleExternal] does.
func (t Topic[T]) DoExternal(fn func(ctx context.Context, value T) error) Case {
	c := t.newCase(fn == nil)
	c.external = t.decoding(fn)
	return c
}

// Ignore returns the case that counts the event as handled, without decoding it.
func (t Topic[T]) Ignore() Case {
	c := t.newCase(false)
	c.takes = catalog.Message{Topic: t.name, Event: t.event, Version: 1} // its type does not count
	return c
}

func (t Topic[T]) newCase(isNil bool) Case {
	c := Case{topic: t.name, event: t.event, sealed: t.sealed, mistake: t.check(), takes: t.Describe()}
	switch {
	case !t.isEvent:
		c.mistake = fmt.Errorf("topic %s is no event of a stream: make it with NewEvent", t.name)
	case isNil:
		c.mistake = fmt.Errorf("the function for event %s is nil", t.event)
	}
	return c
}

// IgnoreUnknown lets a stream's handler ack the events that it has no case for, without a trace.
func IgnoreUnknown() HandlerOption { return func(h *handler) { h.ignoreUnknown = true } }

// Handle registers one handler with a function for each type of event. With [Ordered], a key's events run in order, whatever their types.
//
// An event that has no case waits for the handler's later attempts, since a deploy may be under way, and then is poison.
// To skip events instead, use [Topic.Ignore] or [IgnoreUnknown].
func (s Stream) Handle(r *Router, name string, cases []Case, opts ...HandlerOption) {
	h, known := &handler{name: name, topic: s.name, sealed: s.sealed}, map[string]Case{}
	mistakes := []error{envelope.CheckName("topic", s.name), r.db().Sealer.CheckRename(s.name, s.renamed)}
	for _, c := range cases {
		mistakes = append(mistakes, s.checkCase(c, known))
		known[c.event], h.types = c, append(h.types, c.takes)
		h.events, h.sealed = append(h.events, c.event), h.sealed || c.sealed
		h.needsTx, h.external = h.needsTx || c.inTx != nil, h.external || c.external != nil
	}
	if h.needsTx == h.external {
		mistakes = append(mistakes, errors.New("it needs at least one case with Do, or at least one with DoExternal, and not both kinds"))
	}
	h.fn = withoutOutput(func(ctx context.Context, msg *message.Message) error {
		event := msg.Metadata[envelope.Tag]
		switch c, found := known[event]; {
		case !found:
			return middleware.Later(fmt.Errorf("the handler has no case for event %q: deploy one that has, or that ignores it", envelope.Clip(event, 120)))
		case c.inTx != nil:
			return r.inTx(ctx, h, func(ctx context.Context, tx *sql.Tx) error { return c.inTx(ctx, tx, msg) })
		case c.external != nil:
			return c.external(ctx, msg)
		}
		return nil
	})
	r.add(h, opts, errors.Join(mistakes...))
}

func (s Stream) checkCase(c Case, earlier map[string]Case) error {
	switch _, repeated := earlier[c.event]; {
	case c.mistake != nil:
		return c.mistake
	case c.topic != s.name:
		return fmt.Errorf("event %q belongs to stream %q, not %s", c.event, c.topic, s.name)
	case repeated:
		return fmt.Errorf("event %s has two cases", c.event)
	}
	return nil
}
