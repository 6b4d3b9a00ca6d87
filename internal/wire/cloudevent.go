package wire

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	// EventPrefix begins the metadata that holds a CloudEvent's attributes, until a [Binding] renames it.
	EventPrefix = "ce_"
	// StructuredEvent is the content type of a payload that holds both the attributes and the data.
	StructuredEvent = "application/cloudevents+json"
	// VersionAttribute repeats a topic's version, because a relay of events drops other headers.
	VersionAttribute = "millraceversion"
)

// A Binding is a broker's names for the headers of a CloudEvent.
type Binding struct{ prefix, binaryType, structuredType string }

// These brokers have names of their own.
var (
	AMQP     = Binding{"cloudEvents_", envelope.ContentType, envelope.ContentType} // the content type is a property
	Kafka    = Binding{EventPrefix, "content-type", "content-type"}
	NATS     = Binding{"ce-", "ce-datacontenttype", "Content-Type"}
	RocketMQ = Binding{"CE_", "CE_contenttype", "CE_contenttype"}
)

// eventPrefixes are read on every transport, because bridges and Spring do not keep to a broker's own.
var eventPrefixes = [...]string{Kafka.prefix, AMQP.prefix, "cloudEvents:", RocketMQ.prefix, NATS.prefix}

// Apply returns a copy of an event with the broker's names. It returns any other message as it is,
// also one that only has the headers of an event that a handler has passed on.
func (b Binding) Apply(msg *message.Message) *message.Message {
	contentType, id := msg.Metadata[envelope.ContentType], msg.Metadata[EventPrefix+"id"]
	if IsStructured(contentType) {
		msg = msg.Copy()
		msg.Metadata[b.structuredType] = contentType
		return msg
	}
	if id == "" || msg.UUID != EventID(id, msg.Metadata[EventPrefix+"source"]) {
		return msg
	}
	bound := message.NewMessage(msg.UUID, msg.Payload)
	for key, value := range msg.Metadata {
		if name, found := strings.CutPrefix(key, EventPrefix); found {
			key = b.prefix + name
		}
		bound.Metadata[key] = value
	}
	if contentType != "" {
		bound.Metadata[b.binaryType] = contentType
	}
	return bound
}

// EventID returns the id of an event's message. It includes the source, because an event's id is unique only within that.
func EventID(id, source string) string {
	return Fit(fmt.Sprintf("%s@%x", id, sha256.Sum256([]byte(source))))
}

// IsStructured reports whether a content type is that of a whole CloudEvent.
func IsStructured(contentType string) bool {
	const prefix = "application/cloudevents"
	return strings.EqualFold(envelope.Clip(contentType, len(prefix)), prefix)
}

// An Event is a CloudEvent in either mode.
type Event struct {
	Attributes map[string]string
	Data       []byte
	Structured bool
}

// ReadEvent returns the event in a message. A message that is no event has data and no attributes.
// If a structured payload cannot be read, the result still has the attributes in the headers. The error quotes nothing.
func ReadEvent(metadata message.Metadata, payload []byte) (Event, error) {
	contentType := ContentType(metadata)
	e := Event{Attributes: headerAttributes(metadata), Data: payload}
	if IsStructured(contentType) {
		if media, _, _ := strings.Cut(contentType, ";"); !strings.EqualFold(strings.TrimSpace(media), StructuredEvent) {
			return e, errors.New("the payload is a batch of CloudEvents, or one in another format than JSON: send single events, in binary mode or as JSON")
		}
		whole, err := parseEvent(payload)
		if err != nil {
			return e, err
		}
		return whole, nil
	}
	// On NATS a structured event may have no header at all.
	if e.Attributes == nil && contentType == "" && bytes.Contains(payload, []byte(`"specversion"`)) {
		if whole, err := parseEvent(payload); err == nil && whole.Check() == nil {
			return whole, nil
		}
	}
	if e.Attributes != nil {
		if contentType = cmp.Or(e.Attributes["datacontenttype"], contentType); contentType != "" {
			e.Attributes["datacontenttype"] = contentType
		}
	}
	return e, nil
}

func headerAttributes(metadata message.Metadata) map[string]string {
	for _, prefix := range eventPrefixes {
		if metadata[prefix+"id"] == "" && metadata[prefix+"specversion"] == "" {
			continue
		}
		attributes := map[string]string{}
		for key, value := range metadata {
			if name, found := strings.CutPrefix(key, prefix); found && key != RocketMQ.binaryType {
				attributes[name] = value
			}
		}
		return attributes
	}
	return nil
}

func parseEvent(payload []byte) (Event, error) {
	members, err := codec.Unmarshal[map[string]json.RawMessage](payload)
	if cause, ok := errors.AsType[*codec.Error](err); ok { // the payload may have been sealed
		err = errors.New(cause.Unquoted())
	}
	if err != nil {
		return Event{}, fmt.Errorf("read a structured CloudEvent: %w", err)
	}
	e := Event{Attributes: map[string]string{}, Data: members["data"], Structured: true}
	for name, raw := range members {
		if name != "data" && name != "data_base64" && string(raw) != "null" {
			e.Attributes[name] = textOf(raw)
		}
	}
	contentType := e.Attributes["datacontenttype"]
	if packed := members["data_base64"]; packed != nil && string(packed) != "null" {
		if e.Data != nil && string(e.Data) != "null" {
			return Event{}, errors.New("the CloudEvent has both data and data_base64: the producer must send one")
		}
		if e.Data = nil; json.Unmarshal(packed, &e.Data) != nil {
			return Event{}, errors.New("the CloudEvent's data_base64 is not base64: fix the producer")
		}
	} else if contentType != "" && Encoding(contentType) != JSON {
		e.Data = []byte(textOf(e.Data))
	}
	return e, nil
}

// textOf takes the quotes off a JSON string, and leaves any other value as it is.
func textOf(raw []byte) (text string) {
	if json.Unmarshal(raw, &text) != nil {
		return string(raw)
	}
	return text
}

// Check names an attribute that every event must have, and this one lacks.
func (e Event) Check() error {
	for _, name := range []string{"specversion", "id", "source", "type"} {
		if e.Attributes[name] == "" {
			return fmt.Errorf("the CloudEvent has no %s: fix the producer", name)
		}
	}
	return nil
}

// Write puts the event into a message, in its mode.
func (e Event) Write(msg *message.Message) (err error) {
	maps.DeleteFunc(msg.Metadata, func(key, _ string) bool { return strings.HasPrefix(key, EventPrefix) })
	contentType, members := msg.Metadata[envelope.ContentType], map[string]any{}
	for name, value := range e.Attributes {
		if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") != "" || name == "data" || name == "datacontenttype" {
			return fmt.Errorf("%q is no attribute of a CloudEvent that can be set: use a name of a-z and 0-9", envelope.Clip(name, 60))
		}
		if !utf8.ValidString(value) || strings.ContainsFunc(value, func(c rune) bool { return c < ' ' }) {
			return fmt.Errorf("the %s of a CloudEvent must be UTF-8, with no control characters", name)
		}
		if members[name] = value; !e.Structured {
			msg.Metadata[EventPrefix+name] = value
		}
	}
	if !e.Structured {
		return nil
	}
	if members["datacontenttype"] = cmp.Or(contentType, "application/octet-stream"); Encoding(contentType) == JSON {
		members["data"] = json.RawMessage(e.Data)
	} else {
		members["data_base64"] = append([]byte{}, e.Data...)
	}
	msg.Metadata[envelope.ContentType] = StructuredEvent
	msg.Payload, err = json.Marshal(members)
	return err
}

// useEvent gives another producer's event the id, the tag and the key that Millrace would have given it.
func useEvent(msg *message.Message) bool {
	e, _ := ReadEvent(msg.Metadata, msg.Payload) // a handler reports the error
	if e.Attributes["id"] == "" {
		return false
	}
	msg.UUID = EventID(e.Attributes["id"], e.Attributes["source"])
	for key, name := range map[string]string{envelope.Tag: "type", envelope.Key: "partitionkey"} {
		if msg.Metadata[key] == "" && e.Attributes[name] != "" {
			msg.Metadata[key] = Fit(e.Attributes[name])
		}
	}
	if e.Structured && ContentType(msg.Metadata) == "" {
		msg.Metadata[envelope.ContentType] = StructuredEvent
	}
	return true
}

// Data returns a payload without the attributes of a structured event, so that an event is the same in both modes.
func Data(metadata message.Metadata, payload []byte) []byte {
	if IsStructured(ContentType(metadata)) {
		if e, err := parseEvent(payload); err == nil {
			return e.Data
		}
	}
	return payload
}
