package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"
)

// maxDepth is the nesting beyond which package json reads nothing. It also ends the search in a value that contains itself.
const maxDepth = 10_000

// A verifier finds the part of a value that would not come back from JSON as it is.
type verifier struct {
	state bool
	// held says that an interface holds the value. It then arrives in its JSON form, and not in its own type.
	held  bool
	depth int
}

func (w verifier) value(n *node, v reflect.Value, optional bool) *Error {
	if w.depth++; w.depth > maxDepth {
		return tooDeep()
	}
	if n.marshaler == nil {
		if err := w.parts(n, v); err != nil || n.unmarshaler == nil {
			return err
		}
	}
	return w.own(n, v, optional)
}

func (w verifier) parts(n *node, v reflect.Value) *Error {
	switch n.kind {
	case reflect.String:
		return verifyText(v.String())
	case reflect.Float32, reflect.Float64:
		return verifyFloat(v.Float())
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		if !w.held && n.elem.marshaler == nil && isNil(v.Elem()) {
			return failf("points to nil, and would arrive as a nil pointer: make it nil, or point to an empty value")
		}
		return w.value(n.elem, v.Elem(), false)
	case reflect.Interface:
		if !v.IsNil() {
			return w.untyped(v.Interface())
		}
	case reflect.Slice, reflect.Array:
		if e := n.elem; e.byParts() == reading|writing && (e.isInt() || e.isUint()) {
			return nil
		}
		for i := range v.Len() {
			if err := w.value(n.elem, v.Index(i), false); err != nil {
				return err.inElement(i)
			}
		}
	case reflect.Map:
		return w.entries(n, v)
	case reflect.Struct:
		for i := range n.fields {
			if err := w.field(&n.fields[i], v); err != nil {
				return err.inField(n.fields[i].name)
			}
		}
	}
	return nil
}

func verifyText(s string) *Error {
	if !utf8.ValidString(s) {
		return notUTF8()
	}
	return nil
}

func verifyFloat(f float64) *Error {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return failf("is not a finite number, which JSON cannot hold")
	}
	return nil
}

func tooDeep() *Error {
	return failf("contains itself, or is nested too deeply: JSON cannot hold that")
}

func notUTF8() *Error { return failf("is not UTF-8: convert the text, or use []byte for binary data") }

func isNil(v reflect.Value) bool {
	k := v.Kind()
	return (k == reflect.Pointer || k == reflect.Interface || k == reflect.Map || k == reflect.Slice) && v.IsNil()
}

func (w verifier) field(f *field, parent reflect.Value) *Error {
	v, err := parent.FieldByIndexErr(f.index)
	switch {
	case err != nil: // it is in an embedded struct that is nil
		return nil
	case f.omitEmpty && f.kind != reflect.Struct && f.kind != reflect.Array && isEmpty(v), f.omitZero && v.IsZero():
		return nil
	case f.omitZero && callsItselfZero(v):
		if zeroed(v, reflect.Zero(f.typ)) {
			return failf("holds a value, but its IsZero makes omitzero leave it out: remove the option")
		}
		return nil
	}
	return w.value(f.node, v, f.optional)
}

func callsItselfZero(v reflect.Value) bool {
	if !v.CanInterface() {
		return false
	}
	if v.CanAddr() && v.Kind() != reflect.Pointer {
		v = v.Addr()
	}
	z, ok := v.Interface().(interface{ IsZero() bool })
	return ok && z.IsZero()
}

func (w verifier) entries(n *node, v reflect.Value) *Error {
	if v.Type() == objectType {
		return w.untyped(v.Interface())
	}
	var names map[string]bool
	if n.key.byParts() != reading|writing {
		names = map[string]bool{}
	}
	for key, elem := range v.Seq2() {
		if err := w.key(n.key, key, names); err != nil {
			return err.inKey()
		}
		if err := w.value(n.elem, elem, false); err != nil {
			return err.in(anyKey)
		}
	}
	return nil
}

// key checks a key of a map. If its type has methods for JSON, names has the text of the earlier keys.
func (w verifier) key(n *node, v reflect.Value, names map[string]bool) *Error {
	if names == nil {
		return w.parts(n, v)
	}
	var name string
	switch m, writes := v.Interface().(encoding.TextMarshaler); {
	case n.kind == reflect.String:
		name = v.String()
	case writes:
		text, err := m.MarshalText()
		if err != nil {
			return ownError(n, err)
		}
		name = string(text)
	case n.isInt():
		name = fmt.Sprint(v.Int())
	default:
		name = fmt.Sprint(v.Uint())
	}
	switch {
	case !utf8.ValidString(name):
		return notUTF8()
	case names[name]:
		return failf("is written like another: give each key a text of its own")
	}
	if names[name] = true; w.held {
		return nil
	}
	encoded, _ := json.Marshal(name) // a string cannot fail
	back := reflect.New(n.typ).Elem()
	return w.compare(n, v, back, new(decoder).key(n, back, encoded))
}

// untyped checks the value in an interface.
func (w verifier) untyped(value any) *Error {
	if w.depth++; w.depth > maxDepth {
		return tooDeep()
	}
	switch value := value.(type) {
	case nil, bool:
		return nil
	case string:
		return verifyText(value)
	case float64:
		return verifyFloat(value)
	case []any:
		for i, elem := range value {
			if err := w.untyped(elem); err != nil {
				return err.inElement(i)
			}
		}
		return nil
	case map[string]any:
		for key, elem := range value {
			if err := verifyText(key); err != nil {
				return err.inKey()
			}
			if err := w.untyped(elem); err != nil {
				return err.in(anyKey)
			}
		}
		return nil
	case int:
		if !w.state && -1<<53 <= int64(value) && int64(value) <= 1<<53 {
			return nil
		}
	case json.Number:
		if _, exact := parseFloat([]byte(value), 64); w.state && !exact && value != "" {
			return nil // it comes back as it is
		}
	}
	return w.typed(reflect.ValueOf(value))
}

// typed checks a value in an interface that is not of one of the types that JSON gives back.
func (w verifier) typed(v reflect.Value) *Error {
	p := planOf(v.Type())
	switch {
	case w.state:
		return failf("is an interface that holds a value of type %v, which would come back as another type: give the field that type", v.Type())
	case p.heldErr != nil:
		return failf("is an interface, and %v", p.heldErr)
	}
	inner := w
	inner.held = true
	if err := inner.value(p.root, v, false); err != nil || w.held {
		return err
	}
	encoded, err := json.Marshal(v.Interface())
	if err != nil {
		return ownError(p.root, err)
	}
	_, problem := (&decoder{scanner: scanner{data: encoded}}).untyped()
	return problem
}

// own checks a value whose type has a method for JSON, by writing it and reading it again.
func (w verifier) own(n *node, v reflect.Value, optional bool) *Error {
	if n.typ == timeType {
		t, _ := reflect.TypeAssert[time.Time](v)
		return verifyTime(t)
	}
	source := v
	if v.CanAddr() {
		source = v.Addr()
	}
	if m, ok := source.Interface().(encoding.TextMarshaler); ok && n.marshaler == textMarshaler {
		if text, err := m.MarshalText(); err == nil && !utf8.Valid(text) {
			return notUTF8()
		}
	}
	encoded, err := json.Marshal(source.Interface())
	switch {
	case err != nil:
		return ownError(n, err)
	case !w.state && !utf8.Valid(encoded):
		return notUTF8()
	case w.held || n.typ == rawType:
		return nil
	}
	back := reflect.New(n.typ).Elem()
	problem := (&decoder{scanner: scanner{data: encoded}, state: w.state}).value(n, back, optional)
	if problem == nil && n.byParts() == 0 && string(encoded) == "null" && !isScalar(n.kind) {
		return nil // a type that stands for null may hold a value that does not count
	}
	return w.compare(n, v, back, problem)
}

func verifyTime(t time.Time) *Error {
	if _, offset := t.Zone(); offset%60 != 0 {
		return failf("is a time in a zone whose offset has seconds, which JSON drops: convert it with UTC")
	}
	return nil
}

// compare judges what came back for a value whose type has a method for JSON.
func (w verifier) compare(n *node, sent, back reflect.Value, problem *Error) *Error {
	const fix = "make its methods for JSON agree, in both directions"
	switch {
	case problem != nil:
		return failf("is a %v that cannot be read as it is written: %s", n.typ, fix)
	case w.differs(sent, back):
		return failf("is a %v that would come back as another value: %s", n.typ, fix)
	}
	return nil
}
