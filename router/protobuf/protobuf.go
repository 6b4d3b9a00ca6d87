// Package protobuf is the codec for topics whose values are messages of Protocol Buffers.
package protobuf

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Codec is for [github.com/millrace-go/millrace/router.Topic.WithCodec]. T is a pointer to a generated message.
// The content type names the message, so a handler of another message does not run.
type Codec[T proto.Message] struct{}

// ContentType returns "application/protobuf", with the message's full name as the parameter messageType.
func (Codec[T]) ContentType() string {
	var none T
	return "application/protobuf; messageType=" + string(none.ProtoReflect().Descriptor().FullName())
}

// Marshal writes equal values as equal bytes, so that a copy of a message is known as one.
func (Codec[T]) Marshal(value T) ([]byte, error) {
	if !value.ProtoReflect().IsValid() {
		return nil, fmt.Errorf("the %T is nil, and would arrive as an empty message", value)
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(value)
}

// Unmarshal ignores fields that T lacks. It refuses a field whose type has changed, which protobuf would leave zero.
func (Codec[T]) Unmarshal(payload []byte) (none T, _ error) {
	m := none.ProtoReflect().New()
	if err := proto.Unmarshal(payload, m.Interface()); err != nil {
		return none, err
	}
	if field := retyped(m); field != nil {
		return none, retypedError(field.FullName())
	}
	return m.Interface().(T), nil
}

// retyped finds, at any depth, a field that was set aside as unknown although its number is known.
func retyped(m protoreflect.Message) (found protoreflect.FieldDescriptor) {
	for rest := m.GetUnknown(); len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest) // Unmarshal has checked it
		if field := m.Descriptor().Fields().ByNumber(number); field != nil {
			return field
		}
		rest = rest[size:]
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool {
				found = retyped(value.Message())
				return found == nil
			})
		case field.IsList():
			for i := 0; found == nil && i < value.List().Len(); i++ {
				found = retyped(value.List().Get(i).Message())
			}
		default:
			found = retyped(value.Message())
		}
		return found == nil
	})
	return found
}

type retypedError protoreflect.FullName

func (e retypedError) Error() string {
	return "the payload has another type for the field " + string(e) + ": use the producer's .proto file, or convert with an upcaster"
}

// Unquoted lets the text be stored even if the payload was sealed.
func (e retypedError) Unquoted() string { return e.Error() }
