package router

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/wire"
)

// A Codec turns a topic's values into payloads and back.
type Codec[T any] interface {
	Marshal(value T) ([]byte, error)
	// Unmarshal must neither change nor keep the payload.
	Unmarshal(payload []byte) (T, error)
	// ContentType labels the messages, and makes those poison whose label names another encoding. If it is empty, it does neither.
	// A label such as text/plain names no encoding. A message of an older version, or one that an operator has corrected, is not checked.
	ContentType() string
}

func defaultCodec[T any]() Codec[T] {
	if raw, ok := any(bytesCodec{}).(Codec[T]); ok {
		return raw
	}
	return jsonCodec[T]{}
}

type jsonCodec[T any] struct{}

func (jsonCodec[T]) ContentType() string                 { return "application/json" }
func (jsonCodec[T]) Marshal(value T) ([]byte, error)     { return codec.Marshal(value) }
func (jsonCodec[T]) Unmarshal(payload []byte) (T, error) { return codec.Unmarshal[T](payload) }

// checkTypes refuses a topic whose values cannot be read without loss. A program that only consumes need not be able to write them.
func (t Topic[T]) checkTypes() error {
	if t.isJSON() {
		if err := codec.CheckRead[T](); err != nil {
			return err
		}
	}
	return codec.CheckUpcasters(t.upcasters)
}

// Validate says why no value of the topic can be published, for example because its type has an unexported field.
// Publishing checks that too. Call Validate to find out at start-up, or in a test.
func (t Topic[T]) Validate() error {
	if t.isJSON() {
		return cmp.Or(t.check(), t.checkSource(), codec.Check[T]())
	}
	return cmp.Or(t.check(), t.checkSource())
}

func (t Topic[T]) isJSON() bool {
	_, is := t.codec.(jsonCodec[T])
	return is
}

// checkContent refuses a payload of another type, which a codec might read as a wrong value.
func (t Topic[T]) checkContent(contentType string) error {
	if t.isJSON() && wire.IsStructured(contentType) && codec.Lacks[T]("data", "data_base64", "specversion") {
		return errors.New("the payload is a structured CloudEvent, and the topic's type is not: call WithCloudEvents on the topic")
	}
	return wire.CheckContent(contentType, t.codec.ContentType())
}

// withFraming names a likely cause of an error in decoding.
func withFraming(msg *message.Message, payload []byte, err error) error {
	if framing := wire.Framing(payload, !seal.WasOpened(msg.Context())); framing != "" {
		return fmt.Errorf("%w; %s", err, framing)
	}
	return err
}

type bytesCodec struct{}

func (bytesCodec) ContentType() string                      { return "" }
func (bytesCodec) Marshal(value []byte) ([]byte, error)     { return value, nil }
func (bytesCodec) Unmarshal(payload []byte) ([]byte, error) { return bytes.Clone(payload), nil }

// An Upcaster turns a payload into one of the next version. It must not change the payload it is given.
type Upcaster func(payload []byte) ([]byte, error)

// Upcast returns the [Upcaster] for a conversion between two JSON types. They follow the rules of a topic's type: see [NewTopic].
func Upcast[Old, New any](convert func(Old) (New, error)) Upcaster { return codec.Upcast(convert) }
