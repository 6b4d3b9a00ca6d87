package router

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

func canBeNil[T any]() bool {
	kind := reflect.TypeFor[T]().Kind()
	return kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface
}

func isNil[T any](value T) bool { return canBeNil[T]() && reflect.ValueOf(&value).Elem().IsNil() }

// payloadOf does not give a tombstone's nil to the codec, which may not expect it.
func (t Topic[T]) payloadOf(value T, opts []outbox.Option) ([]byte, error) {
	if isNil(value) && outbox.IsTombstone(outbox.NewMessage(nil, opts...)) {
		return nil, nil
	}
	return t.codec.Marshal(value)
}

// checkTombstone refuses a tombstone that would drop a value, or that the topic's own handlers could not take.
func checkTombstone[T any](value T, msg *message.Message) error {
	switch {
	case !canBeNil[T]():
		return fmt.Errorf("%[1]s cannot be nil: declare the topic with *%[1]s", reflect.TypeFor[T]())
	case !isNil(value):
		return errors.New("it cannot have a value: publish nil")
	case msg.Metadata[envelope.Key] == "":
		return errors.New("it must say what was deleted: add outbox.Key")
	}
	return nil
}

func decodeTombstone[T any]() (none T, _ error) { //nolint:unparam // nil is the value
	if canBeNil[T]() {
		return none, nil
	}
	return none, middleware.Permanent(fmt.Errorf("the message is a tombstone, which deletes its key, and %[1]s cannot be nil: "+
		"declare the topic with *%[1]s, handle nil, and replay the message", reflect.TypeFor[T]()))
}
