package contract

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-go/millrace/internal/codec"
)

// This file follows the rules of package codec. TestTheComparisonAgreesWithTheCodec keeps the two together.

// A reader says whose type reads, which decides what it may lack or add.
type reader int

const (
	// lastRelease stands for everyone who relies on the document, and reads what the code writes now.
	lastRelease reader = iota
	// nextRelease is the code, which reads what was stored. It may add a field.
	nextRelease
	// otherType is a consumer's, or an upcaster's.
	otherType
)

type comparison struct {
	reader   reader
	seen     map[[2]*codec.Schema]bool
	problems []string
}

// compare lists the ways in which a written value can become poison, or another value, when it is read.
func compare(written, read *codec.Schema, by reader) []string {
	if written == nil || read == nil {
		return nil
	}
	c := comparison{reader: by, seen: map[[2]*codec.Schema]bool{}}
	c.value("", written, read, true) // a topic has a pointer for tombstones, or to avoid copies
	slices.Sort(c.problems)
	return slices.Compact(c.problems)
}

func (c *comparison) add(path, format string, args ...any) {
	subject := "the payload "
	if path != "" {
		subject = fmt.Sprintf("the field %q ", strings.TrimPrefix(path, "."))
	}
	c.problems = append(c.problems, subject+fmt.Sprintf(format, args...))
}

func (c *comparison) mismatch(path string, w, r *codec.Schema) {
	c.add(path, "is written as %s, and read as %s", nameOf(w), nameOf(r))
}

// value compares two schemas. If the value is optional, the reader takes null for it.
func (c *comparison) value(path string, w, r *codec.Schema, optional bool) {
	w, writesNull := withoutNull(w)
	r, readsNull := withoutNull(r)
	if c.reader == otherType && r.ReadsItself || kindOf(r) == "" && r.GoType == "" {
		return
	}
	if writesNull && !readsNull && !optional && !isText(r) && kindOf(r) != "" {
		c.add(path, "can be null, and is read as %s, which cannot", nameOf(r))
	}
	if c.seen[[2]*codec.Schema{w, r}] {
		return
	}
	c.seen[[2]*codec.Schema{w, r}] = true
	defer func() { c.seen[[2]*codec.Schema{w, r}] = r.Name != "" }() // so that each field of a plain type is named

	switch kind := kindOf(r); {
	case w.ProtobufType != "" || r.ProtobufType != "":
		c.protobuf(path, w, r)
	case w.GoType != "" || r.GoType != "":
		c.own(path, w, r)
	case kind == "number" && r.Format == "" && w.Quoted != nil && c.reader != lastRelease: // a json.Number takes a string too
		c.value(path, w.Quoted, r, false)
	case kind == "integer" || kind == "number":
		if !holds(r, w) {
			c.mismatch(path, w, r)
		}
	case kind != kindOf(w):
		c.mismatch(path, w, r)
	case w.Quoted != nil && r.Quoted != nil:
		c.value(path, w.Quoted, r.Quoted, false)
	case kind == "string":
		changes := w.ContentEncoding != "" || w.Quoted != nil && kindOf(w.Quoted) == "string"
		if nameOf(w) != nameOf(r) && (changes || !isText(r)) {
			c.mismatch(path, w, r)
		}
	case kind == "array":
		if r.MaxItems != nil && nameOf(w) != nameOf(r) {
			c.mismatch(path, w, r)
		}
		c.value(path+"[]", cmp.Or(w.Items, anything), cmp.Or(r.Items, anything), false)
	case r.AdditionalProperties != nil:
		c.entries(path, w, r)
	case w.AdditionalProperties != nil:
		c.mismatch(path, w, r)
	case kind == "object":
		c.object(path, w, r)
	}
}

var anything, text = &codec.Schema{}, &codec.Schema{Type: codec.Types{"string"}}

func (c *comparison) entries(path string, w, r *codec.Schema) {
	if r.PropertyNames != nil {
		c.value(path+"[key]", cmp.Or(w.PropertyNames, text), r.PropertyNames, false)
	}
	if w.AdditionalProperties != nil {
		c.value(path+"[]", w.AdditionalProperties, r.AdditionalProperties, false)
	}
	for name, field := range w.Properties {
		c.value(path+"."+name, field, r.AdditionalProperties, false)
	}
}

func (c *comparison) object(path string, w, r *codec.Schema) {
	source, unknown, anyIsSent := map[string]string{}, []string(nil), false
	names := slices.Sorted(maps.Keys(r.Properties))
	for _, name := range slices.Sorted(maps.Keys(w.Properties)) {
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
		}
		if i < 0 {
			unknown = append(unknown, name)
			continue
		}
		source[names[i]], anyIsSent = name, anyIsSent || isSent(w, name)
		c.value(path+"."+names[i], w.Properties[name], r.Properties[names[i]], !isRequired(r, names[i]))
	}
	for _, name := range names {
		at, required := path+"."+name, isRequired(r, name)
		respelled := slices.ContainsFunc(unknown, func(other string) bool { return codec.SameWords(other, name) })
		switch from, written := source[name]; {
		case written && isSent(w, from):
		case written:
			// Another service's type may have only some of the fields, and then the others are unknown to it.
			if respelled || required && (c.reader == lastRelease || unknown != nil || !anyIsSent) {
				c.add(at, "can be left out, and its reader requires it")
			}
		case unknown != nil && (required || respelled || len(source) == 0 || c.reader != otherType):
			c.add(at, "is read, and is not written. The reader does not know %q", unknown)
		case c.reader == lastRelease, required && (c.reader == otherType || !anyIsSent):
			c.add(at, "is read, and is not written")
		}
	}
}

// own compares types of which one writes itself. Its name and its zero value are all that is known of it.
func (c *comparison) own(path string, w, r *codec.Schema) {
	wKind, rKind := formOf(w), formOf(r)
	switch {
	case c.reader != otherType && w.GoType != r.GoType:
		c.mismatch(path, w, r)
	case wKind == "" || rKind == "":
	case wKind != rKind, r.GoType == "" && (r.ContentEncoding != "" || rKind == "string" && !isText(r) && r.Format == ""):
		c.add(path, "is written as %s, in a JSON %s, and read as %s, from a JSON %s", nameOf(w), wKind, nameOf(r), rKind)
	case rKind == "object" && r.AdditionalProperties == nil && w.AdditionalProperties == nil:
		c.object(path, fieldsOf(w), fieldsOf(r))
	}
}

// formOf returns the type of JSON that a schema or its example has, or "".
func formOf(s *codec.Schema) string {
	if kind := kindOf(s); kind != "" || len(s.Examples) == 0 {
		return strings.Replace(kind, "integer", "number", 1)
	}
	switch s.Examples[0].(type) {
	case nil:
		return ""
	case string:
		return "string"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "number"
}

// fieldsOf returns the schema of an object, which may be known only by its example.
func fieldsOf(s *codec.Schema) *codec.Schema {
	if len(s.Examples) == 0 {
		return s
	}
	example, _ := s.Examples[0].(map[string]any)
	object := &codec.Schema{Properties: map[string]*codec.Schema{}, Required: slices.Collect(maps.Keys(example))}
	for name, value := range example {
		object.Properties[name] = &codec.Schema{GoType: s.GoType, Examples: []any{value}}
	}
	return object
}

// holds reports whether a type of number has every value of another, with no rounding.
func holds(r, w *codec.Schema) bool {
	rBits, rSigned := bitsOf(r)
	wBits, wSigned := bitsOf(w)
	switch {
	case kindOf(w) != "integer" && kindOf(w) != kindOf(r), kindOf(w) != "integer" && kindOf(w) != "number":
		return false
	case r.Format == "": // json.Number
		return true
	}
	return w.Format != "" && wBits <= rBits && (rSigned || !wSigned)
}

// bitsOf returns how many bits a number has, apart from its sign and its exponent.
func bitsOf(s *codec.Schema) (bits int, signed bool) {
	if bits := map[string]int{"float": 24, "double": 53}[s.Format]; bits > 0 {
		return bits, true
	}
	prefix, size, _ := strings.Cut(s.Format, "int")
	bits, _ = strconv.Atoi(size)
	if prefix == "u" {
		return bits, false
	}
	return bits - 1, true
}

func withoutNull(s *codec.Schema) (_ *codec.Schema, nullable bool) {
	for passed := map[*codec.Schema]bool{}; s.AnyOf != nil && !passed[s]; s = s.AnyOf[0] {
		passed[s], nullable = true, true
	}
	return s, nullable || slices.Contains(s.Type, "null")
}

func kindOf(s *codec.Schema) string {
	if len(s.Type) == 0 {
		return ""
	}
	return s.Type[0]
}

func isText(s *codec.Schema) bool { return nameOf(s) == "string" }

func isRequired(object *codec.Schema, name string) bool {
	return slices.Contains(object.Required, name)
}

func isSent(object *codec.Schema, name string) bool {
	return isRequired(object, name) || slices.Contains(object.AlwaysSent, name)
}

func nameOf(s *codec.Schema) string {
	switch {
	case s.Quoted != nil:
		return nameOf(s.Quoted) + " within a string"
	case s.MaxItems != nil:
		return fmt.Sprint("an array of ", *s.MaxItems)
	case s.AdditionalProperties != nil:
		return "a map"
	}
	return cmp.Or(s.GoType, s.ProtobufType, s.ContentEncoding, s.Format, kindOf(s), "any value")
}
