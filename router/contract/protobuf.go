package contract

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace-go/millrace/internal/codec"
)

// protobufSchema describes a generated message, with the numbers and the types by which it travels. It returns nil for any other type.
func protobufSchema(t reflect.Type) *codec.Schema {
	m, ok := reflect.TypeAssert[proto.Message](reflect.Zero(t))
	if !ok || m == nil {
		return nil
	}
	return protobufSchemas{}.message(m.ProtoReflect().Descriptor())
}

// protobufSchemas has the messages so far, so that a recursive one comes to an end.
type protobufSchemas map[protoreflect.FullName]*codec.Schema

func (p protobufSchemas) message(d protoreflect.MessageDescriptor) *codec.Schema {
	if s := p[d.FullName()]; s != nil {
		return s
	}
	s := &codec.Schema{
		Name: string(d.FullName()), Type: codec.Types{"object"}, ProtobufType: "message",
		Properties: map[string]*codec.Schema{}, ProtobufFields: map[string]int32{},
	}
	p[d.FullName()] = s
	for i := range d.Fields().Len() {
		field := d.Fields().Get(i)
		name := string(field.Name())
		s.Properties[name], s.ProtobufFields[name] = p.value(field), int32(field.Number())
		switch {
		case field.Cardinality() == protoreflect.Required:
			s.Required = append(s.Required, name)
		case field.Cardinality() == protoreflect.Repeated: // a map is a list of entries
			s.Properties[name] = &codec.Schema{Type: codec.Types{"array"}, ProtobufType: "repeated", Items: s.Properties[name]}
		}
	}
	return s
}

func (p protobufSchemas) value(field protoreflect.FieldDescriptor) *codec.Schema {
	s := &codec.Schema{Type: codec.Types{"integer"}, ProtobufType: field.Kind().String()}
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return p.message(field.Message())
	case protoreflect.EnumKind:
		s.ProtobufFields = map[string]int32{}
		for i, values := 0, field.Enum().Values(); i < values.Len(); i++ {
			s.ProtobufFields[string(values.Get(i).Name())] = int32(values.Get(i).Number())
		}
	case protoreflect.BoolKind:
		s.Type[0] = "boolean"
	case protoreflect.StringKind, protoreflect.BytesKind:
		s.Type[0] = "string"
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		s.Type[0] = "number"
	}
	return s
}

// protobuf matches fields by their numbers, so a new name breaks nothing.
func (c *comparison) protobuf(path string, w, r *codec.Schema) {
	switch {
	case w.ProtobufType != r.ProtobufType:
		c.mismatch(path, w, r)
		return
	case w.Items != nil && r.Items != nil:
		c.value(path+"[]", w.Items, r.Items, false)
	}
	written := map[int32]string{}
	for name, number := range w.ProtobufFields {
		written[number] = name
	}
	for name, number := range r.ProtobufFields {
		at, source := path+"."+name, written[number]
		switch other, found := w.ProtobufFields[name]; {
		case found && other != number:
			c.add(at, "is written as number %d, and read as number %d", other, number)
		case r.Properties[name] == nil: // it is a value of an enum
		case w.Properties[source] != nil:
			c.value(at, w.Properties[source], r.Properties[name], false)
		case c.reader != nextRelease || isRequired(r, name):
			c.add(at, "is read as number %d, which is not written", number)
		}
	}
}
