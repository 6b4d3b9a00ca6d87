package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

// CloudEvents says how a topic's messages travel as CloudEvents 1.0. See docs/services.md.
type CloudEvents struct {
	// Source is a URI reference for the publisher, such as "/shop/orders". A program that only handles the topic needs none,
	// unless it is a saga's participant, which replies with the command. It is part of each message's id, so keep it for good.
	Source string
	// Type is the events' type, and the messages' tag. Default: the topic's name. An event of a stream always has its own name.
	Type string
	// Structured publishes the attributes in the payload, and not as headers. Handlers read both modes.
	// On a sealed topic that seals the attributes too, but the id, the tag and the key stay readable.
	Structured bool
}

// WithCloudEvents returns the topic as one of CloudEvents. The topic's codec writes and reads their data.
// An event of another type is poison. A message that is no CloudEvent is read as data.
func (t Topic[T]) WithCloudEvents(events CloudEvents) Topic[T] {
	t.cloud = &events
	return t
}

// eventAttributes returns nil if the message of a handler is no CloudEvent.
func eventAttributes(ctx context.Context, msg *message.Message) map[string]string {
	payload := []byte(msg.Payload)
	if plain := digest.OpenedIn(ctx).Plain; plain != nil {
		payload = plain
	}
	e, _ := wire.ReadEvent(msg.Metadata, payload) // Decode reports the error
	return e.Attributes
}

// MessageID returns the id of the message that is published with outbox.ID(id). It differs only on a topic of CloudEvents,
// where it includes the source. Operators, and methods that are not the topic's own, know a message by this id.
func (t Topic[T]) MessageID(id string) string {
	if t.cloud == nil || id == "" {
		return id
	}
	return wire.EventID(t.eventID(id), t.cloud.Source)
}

// eventID lets a message's id stand for that of its event, so that each method of the topic takes both.
func (t Topic[T]) eventID(id string) string {
	return strings.TrimSuffix(id, wire.EventID("", t.cloud.Source))
}

// tag returns the tag that all messages of the topic have, or "".
func (t Topic[T]) tag() string {
	if t.cloud == nil || t.isEvent {
		return t.event
	}
	return cmp.Or(t.cloud.Type, t.name)
}

func (t Topic[T]) checkCloudEvents() error {
	switch {
	case t.cloud == nil:
	case t.isEvent && t.cloud.Type != "" && t.cloud.Type != t.event:
		return fmt.Errorf("the CloudEvents type of event %s is its name: remove Type", t.event)
	case len(t.cloud.Type) > envelope.MaxID:
		return fmt.Errorf("the CloudEvents type of topic %s has more than %d bytes: shorten it", t.name, envelope.MaxID)
	}
	return nil
}

// checkSource refuses a topic that cannot be published.
func (t Topic[T]) checkSource() error {
	if t.cloud == nil {
		return nil
	}
	// Another SDK would escape what a URI cannot hold, and the event would come back with another id.
	if u, err := url.Parse(t.cloud.Source); err != nil || t.cloud.Source == "" || u.String() != t.cloud.Source {
		return fmt.Errorf(`the CloudEvents of topic %s have the source %q: set Source to a URI reference, such as "/shop/orders"`, t.name, t.cloud.Source)
	}
	return nil
}

// writeEvent turns a finished message into a CloudEvent.
func (t Topic[T]) writeEvent(msg *message.Message) error {
	if err := t.checkSource(); err != nil {
		return err
	}
	e := wire.Event{Attributes: map[string]string{}, Data: msg.Payload, Structured: t.cloud.Structured && !envelope.IsTombstone(msg)}
	e.Attributes["time"] = time.Now().UTC().Format(time.RFC3339Nano)
	for key, value := range msg.Metadata {
		if name, found := strings.CutPrefix(key, wire.EventPrefix); found {
			e.Attributes[name] = value
		}
	}
	if _, err := time.Parse(time.RFC3339, e.Attributes["time"]); err != nil {
		return errors.New("the time of a CloudEvent must have the format of RFC 3339")
	}
	for name, value := range map[string]string{
		"specversion": "1.0", "id": t.eventID(msg.UUID), "source": t.cloud.Source, "type": t.tag(),
		"partitionkey": msg.Metadata[envelope.Key], wire.VersionAttribute: msg.Metadata[envelope.Version],
	} {
		if _, taken := e.Attributes[name]; taken {
			return fmt.Errorf("the %s of a CloudEvent comes from the topic, outbox.ID or outbox.Key: remove the metadata %s%[1]s", name, wire.EventPrefix)
		}
		if value != "" {
			e.Attributes[name] = value
		}
	}
	if msg.UUID = t.MessageID(msg.UUID); t.eventID(msg.UUID) == msg.UUID {
		return fmt.Errorf("the id of a CloudEvent may have %d bytes: shorten or hash it", envelope.MaxID-len(wire.EventID("", "")))
	}
	return e.Write(msg)
}

// A content is a payload, and what its message says of it.
type content struct {
	data                 []byte
	contentType, version string
}

// contentOf takes the data out of a CloudEvent, if the topic has those.
func (t Topic[T]) contentOf(msg *message.Message) (content, error) {
	c := content{msg.Payload, wire.ContentType(msg.Metadata), msg.Metadata[envelope.Version]}
	if t.cloud == nil {
		return c, nil
	}
	e, err := wire.ReadEvent(msg.Metadata, msg.Payload)
	if err != nil || e.Attributes == nil {
		return c, err
	}
	if err := e.Check(); err != nil {
		return c, err
	}
	if e.Attributes["type"] != t.tag() { // the tag is metadata, so it can be quoted even if the payload was sealed
		return c, fmt.Errorf("the CloudEvent's type is not %s, and its tag is %q: set the topic's CloudEvents.Type, or use a stream for several types",
			t.tag(), envelope.Clip(msg.Metadata[envelope.Tag], 120))
	}
	return content{e.Data, e.Attributes["datacontenttype"], cmp.Or(c.version, e.Attributes[wire.VersionAttribute])}, nil
}
