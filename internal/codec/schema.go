package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// A Schema is a JSON Schema of draft 7. That of a recursive type contains itself.
type Schema struct {
	Ref                  string             `yaml:"$ref,omitempty"`
	Type                 Types              `yaml:"type,omitempty"`
	Format               string             `yaml:"format,omitempty"`
	ContentEncoding      string             `yaml:"contentEncoding,omitempty"`
	Pattern              string             `yaml:"pattern,omitempty"`
	Minimum              *int64             `yaml:"minimum,omitempty"`
	Maximum              *int64             `yaml:"maximum,omitempty"`
	Required             []string           `yaml:"required,omitempty,flow"`
	Properties           map[string]*Schema `yaml:"properties,omitempty"`
	PropertyNames        *Schema            `yaml:"propertyNames,omitempty"`
	AdditionalProperties *Schema            `yaml:"additionalProperties,omitempty"`
	Items                *Schema            `yaml:"items,omitempty"`
	MinItems             *int               `yaml:"minItems,omitempty"`
	MaxItems             *int               `yaml:"maxItems,omitempty"`
	// AnyOf is only ever a schema and null, for a pointer.
	AnyOf       []*Schema          `yaml:"anyOf,omitempty"`
	Definitions map[string]*Schema `yaml:"definitions,omitempty"`

	// AlwaysSent names the fields that are optional for a reader, and that the writer never leaves out.
	AlwaysSent []string `yaml:"x-always-sent,omitempty,flow"`
	// Quoted describes the value within a string.
	Quoted *Schema `yaml:"x-quoted,omitempty"`
	// GoType names a type that writes itself. All that is known of its form is Examples, which has its zero value.
	GoType   string `yaml:"x-go-type,omitempty"`
	Examples []any  `yaml:"examples,omitempty"`

	ProtobufType   string           `yaml:"x-protobuf-type,omitempty"`
	ProtobufFields map[string]int32 `yaml:"x-protobuf-numbers,omitempty"` // of a message's fields, or an enum's values

	// Name is set for a schema that is worth a definition if it comes twice.
	Name string `yaml:"-"`
	// ReadsItself says that the type may accept more than it writes.
	ReadsItself bool `yaml:"-"`
}

// Types is one type of JSON, perhaps followed by "null".
type Types []string

// MarshalYAML writes a single type without a list.
func (t Types) MarshalYAML() (any, error) {
	if len(t) == 1 {
		return t[0], nil
	}
	return []string(t), nil
}

// UnmarshalYAML reads both forms.
func (t *Types) UnmarshalYAML(read func(any) error) error {
	if *t = make(Types, 1); read(&(*t)[0]) == nil {
		return nil
	}
	return read((*[]string)(t))
}

// SchemaOf describes what [Marshal] writes for a type. [Unmarshal] takes all of that, and is more lenient in places.
// The type must pass [CheckRead].
func SchemaOf(t reflect.Type) *Schema { return describer{}.schema(planOf(t).root) }

// describer has the schemas so far, so that a recursive type comes to an end.
type describer map[*node]*Schema

func (d describer) schema(n *node) *Schema {
	if s := d[n]; s != nil {
		return s
	}
	s := &Schema{ReadsItself: n.unmarshaler != nil && n.marshaler == nil}
	d[n] = s
	switch {
	case n.typ == timeType:
		s.Type, s.Format = Types{"string"}, "date-time"
	case n.typ == numberType:
		s.Type = Types{"number"}
	case n.typ == rawType, n.kind == reflect.Interface:
	case n.unmarshaler == textUnmarshaler && n.marshaler != jsonMarshaler, n.marshaler == textMarshaler:
		s.Type, s.GoType = Types{"string"}, n.typ.String()
	case n.byParts() == 0, s.ReadsItself && report(n, true, writing) != nil:
		if s.GoType = n.typ.String(); n.marshaler != nil {
			if example := zeroForm(n); example != nil {
				s.Examples = []any{example}
			}
		}
	default:
		d.parts(n, s)
	}
	return s
}

func (d describer) parts(n *node, s *Schema) {
	if !isScalar(n.kind) {
		s.Name = n.typ.Name()
	}
	switch {
	case n.kind == reflect.Bool:
		s.Type = Types{"boolean"}
	case n.kind == reflect.String:
		s.Type = Types{"string"}
	case n.isInt() || n.isUint():
		*s = integerSchema(n, s.ReadsItself)
	case n.kind == reflect.Float32:
		s.Type, s.Format = Types{"number"}, "float"
	case n.kind == reflect.Float64:
		s.Type, s.Format = Types{"number"}, "double"
	case n.kind == reflect.Pointer:
		s.AnyOf = orNull(d.schema(n.elem))
	case n.kind == reflect.Slice && n.elem.kind == reflect.Uint8 && n.elem.marshaler == nil:
		s.Type, s.ContentEncoding = Types{"string", "null"}, "base64"
	case n.kind == reflect.Slice:
		s.Type, s.Items = Types{"array", "null"}, d.schema(n.elem)
	case n.kind == reflect.Array:
		s.Type, s.Items, s.MinItems, s.MaxItems = Types{"array"}, d.schema(n.elem), new(n.typ.Len()), new(n.typ.Len())
	case n.kind == reflect.Map:
		s.Type, s.PropertyNames, s.AdditionalProperties = Types{"object", "null"}, keySchema(n.key), d.schema(n.elem)
	case n.kind == reflect.Struct:
		d.object(n, s)
	}
}

func orNull(s *Schema) []*Schema { return []*Schema{s, {Type: Types{"null"}}} }

func (d describer) object(n *node, s *Schema) {
	s.Type, s.Properties = Types{"object"}, map[string]*Schema{}
	for _, f := range n.fields {
		switch {
		case !f.quoted || f.marshaler != nil || f.kind == reflect.Pointer && f.elem.marshaler != nil:
			s.Properties[f.name] = d.schema(f.node)
		case f.kind == reflect.Pointer:
			s.Properties[f.name] = &Schema{AnyOf: orNull(quotedSchema(d.schema(f.elem)))}
		default:
			s.Properties[f.name] = quotedSchema(d.schema(f.node))
		}
		if !f.optional {
			s.Required = append(s.Required, f.name)
		} else if !f.omitZero && (!f.omitEmpty || f.kind == reflect.Struct) && !f.inPointer {
			s.AlwaysSent = append(s.AlwaysSent, f.name)
		}
	}
	if n.marshaler != nil { // it may add fields that it computes
		written, _ := zeroForm(n).(map[string]any)
		for name, example := range written {
			if s.Properties[name] == nil {
				s.Properties[name], s.AlwaysSent = &Schema{GoType: n.typ.String(), Examples: []any{example}}, append(s.AlwaysSent, name)
			}
		}
	}
	slices.Sort(s.Required)
	slices.Sort(s.AlwaysSent)
}

// integerSchema leaves the limits of 64 bits to the format, because many tools would round them.
func integerSchema(n *node, readsItself bool) Schema {
	bits := n.typ.Bits()
	if n.kind == reflect.Int || n.kind == reflect.Uint || n.kind == reflect.Uintptr {
		bits = 64 // the same on every machine
	}
	s := Schema{Type: Types{"integer"}, Format: fmt.Sprint("int", bits), ReadsItself: readsItself}
	if n.isUint() {
		s.Format, s.Minimum = "u"+s.Format, new(int64(0))
	}
	switch {
	case bits == 64:
	case n.isUint():
		s.Maximum = new(int64(1)<<bits - 1)
	default:
		s.Minimum, s.Maximum = new(int64(-1)<<(bits-1)), new(int64(1)<<(bits-1)-1)
	}
	return s
}

func quotedSchema(inner *Schema) *Schema {
	s := &Schema{Type: Types{"string"}, Quoted: inner}
	if len(inner.Type) > 0 {
		s.Pattern = map[string]string{
			"integer": `^-?[0-9]+$`, "number": `^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$`, "boolean": `^(true|false)$`, "string": `^".*"$`,
		}[inner.Type[0]]
	}
	return s
}

func keySchema(n *node) *Schema {
	switch {
	case n.readsKey():
		return &Schema{Type: Types{"string"}, GoType: n.typ.String()}
	case n.kind == reflect.String:
		return nil
	}
	return quotedSchema(new(integerSchema(n, false)))
}

// zeroForm returns what a type writes for its zero value, or nil if it cannot write that.
func zeroForm(n *node) (form any) {
	defer func() { _ = recover() }() // the method may not expect a zero value
	if encoded, err := json.Marshal(reflect.New(n.typ).Interface()); err == nil {
		_ = json.Unmarshal(encoded, &form) // package json has checked it
	}
	return form
}

// SameWords reports whether a field in one spelling makes a payload poison for a reader that misses it in the other.
func SameWords(a, b string) bool { return sameWords([]byte(a), b) }
