package router

import (
	"bytes"
	"encoding/json"
)

// A Codec turns a topic's values into payloads and back.
type Codec[T any] interface {
	Marshal(value T) ([]byte, error)
	// Unmarshal must neither change nor keep the payload.
	Unmarshal(payload []byte) (T, error)
	// ContentType labels the messages, unless it is empty.
	ContentType() string
}

func defaultCodec[T any]() Codec[T] {
	if raw, ok := any(bytesCodec{}).(Codec[T]); ok {
		return raw
	}
	return jsonCodec[T]{}
}

type jsonCodec[T any] struct{}

func (jsonCodec[T]) ContentType() string             { return "application/json" }
func (jsonCodec[T]) Marshal(value T) ([]byte, error) { return json.Marshal(value) }

func (jsonCodec[T]) Unmarshal(payload []byte) (value T, err error) {
	err = json.Unmarshal(bytes.TrimPrefix(payload, []byte("\uFEFF")), &value) // some producers write a byte order mark
	return value, err
}

type bytesCodec struct{}

func (bytesCodec) ContentType() string                      { return "" }
func (bytesCodec) Marshal(value []byte) ([]byte, error)     { return value, nil }
func (bytesCodec) Unmarshal(payload []byte) ([]byte, error) { return bytes.Clone(payload), nil }

// An Upcaster turns a payload into one of the next version. It must not change the payload it is given.
type Upcaster func(payload []byte) ([]byte, error)

// Upcast returns the [Upcaster] for a conversion between two JSON types.
func Upcast[Old, New any](convert func(Old) (New, error)) Upcaster {
	return func(payload []byte) ([]byte, error) {
		old, err := jsonCodec[Old]{}.Unmarshal(payload)
		if err != nil {
			return nil, err
		}
		converted, err := convert(old)
		if err != nil {
			return nil, err
		}
		return json.Marshal(converted)
	}
}
