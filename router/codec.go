package router

import (
	"bytes"
	"encoding/json"
	"errors"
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

func (jsonCodec[T]) ContentType() string { return "application/json" }

func (jsonCodec[T]) Marshal(value T) ([]byte, error) { return json.Marshal(value) }

func (c jsonCodec[T]) Unmarshal(payload []byte) (value T, err error) {
	payload = bytes.TrimPrefix(payload, []byte("\uFEFF")) // some producers write a byte order mark
	if err := json.Unmarshal(payload, &value); err != nil || !isNull(payload) {
		return value, err
	}
	// Package json takes null for any type, and leaves the zero value. That is right only if null is how the value is written.
	if again, err := c.Marshal(value); err != nil || !isNull(again) {
		return value, errors.New("the payload is null")
	}
	return value, nil
}

func isNull(payload []byte) bool { return string(bytes.TrimSpace(payload)) == "null" }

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
