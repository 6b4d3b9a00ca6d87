package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"strconv"
	"time"
)

// A decoder fills zero values from valid JSON.
type decoder struct {
	scanner
	// state says that Millrace wrote the JSON, perhaps in a release that checked nothing.
	state bool

	// depth counts the open objects and arrays. sawExtra says that an inner object had an unknown field, which is not yet in extras.
	depth    int
	sawExtra bool
	extras   []Extra
	// computed says that the value is within a type that writes itself. Such a type may add fields of its own.
	computed bool
}

// value reads the next value into v. If it is optional, null leaves it zero.
func (d *decoder) value(n *node, v reflect.Value, optional bool) (err *Error) {
	first := d.peek()
	switch {
	case first == 'n' || n.unmarshaler != nil:
		return d.literal(n, v, d.raw(), optional)
	case n.kind == reflect.Pointer:
		v.Set(reflect.New(n.elem.typ))
		return d.value(n.elem, v.Elem(), false)
	case n.kind == reflect.Interface:
		value, err := d.untyped()
		if err == nil {
			v.Set(reflect.ValueOf(value))
		}
		return err
	case first != '{' && first != '[':
		return d.literal(n, v, d.raw(), optional)
	}
	d.pos++
	d.depth++
	outer := d.computed
	d.computed = outer || n.marshaler != nil
	switch {
	case first == '{' && n.kind == reflect.Struct:
		err = d.object(n, v)
	case first == '{' && n.kind == reflect.Map:
		err = d.entries(n, v)
	case first == '[' && (n.kind == reflect.Slice || n.kind == reflect.Array):
		err = d.elements(n, v)
	default:
		err = mismatch(n, first)
	}
	d.depth, d.computed = d.depth-1, outer
	return err
}

func (d *decoder) elements(n *node, v reflect.Value) *Error {
	i := 0
	for ; d.more(); i++ {
		if n.kind == reflect.Slice {
			if i == v.Cap() {
				v.Grow(1)
			}
			v.SetLen(i + 1)
		}
		if i >= v.Len() {
			d.raw()
		} else if err := d.value(n.elem, v.Index(i), false); err != nil {
			return err.inElement(i)
		}
	}
	switch {
	case i != v.Len():
		return failf("has %d elements, and %v has %d: use a slice", i, n.typ, v.Len())
	case i == 0 && n.kind == reflect.Slice:
		v.Set(reflect.MakeSlice(n.typ, 0, 0))
	}
	return nil
}

func (d *decoder) entries(n *node, v reflect.Value) *Error {
	v.Set(reflect.MakeMap(n.typ))
	key, elem := reflect.New(n.key.typ).Elem(), reflect.New(n.elem.typ).Elem()
	for d.more() {
		key.SetZero()
		elem.SetZero()
		name := d.raw()
		if err := d.key(n.key, key, name); err != nil {
			return err.inKey()
		}
		start := d.pos
		if err := d.value(n.elem, elem, false); err != nil {
			return err.in(anyKey)
		}
		if d.sawExtra && d.depth == 1 {
			text, _ := unquote(name)
			d.keepExtra(string(text), start)
		}
		if earlier := v.MapIndex(key); earlier.IsValid() && d.conflict(earlier.Interface(), elem.Interface()) {
			return twiceError().in(anyKey)
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

func (d *decoder) key(n *node, v reflect.Value, raw []byte) *Error {
	if n.readsKey() {
		return d.own(n, v, raw)
	}
	text, err := unquote(raw)
	if err != nil {
		return err
	}
	if n.kind != reflect.String {
		return integer(n, v, text)
	}
	v.SetString(string(text))
	return nil
}

// conflict reports whether two values for one name make a payload ambiguous.
func (d *decoder) conflict(a, b any) bool { return !d.state && !reflect.DeepEqual(a, b) }

func twiceError() *Error {
	return failf("comes twice, with different values: the producer must send it once, and in one spelling")
}

// quoted reads a field with the option "string", whose value is written within a JSON string.
func (d *decoder) quoted(n *node, v reflect.Value, optional bool) *Error {
	raw := d.raw()
	if raw[0] == '"' {
		var err *Error
		if raw, err = unquote(raw); err != nil {
			return err
		}
	} else if raw[0] != 'n' {
		return failf(`is not a string, although its tag has the option "string": remove the option, or fix the producer`)
	}
	if n.kind == reflect.Pointer && string(raw) != "null" {
		v.Set(reflect.New(n.elem.typ))
		n, v = n.elem, v.Elem()
	}
	switch {
	case string(raw) == "null":
	case n.unmarshaler == jsonUnmarshaler:
		return ownError(n, v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(raw))
	case n.unmarshaler == nil && (n.isInt() || n.isUint()):
		return integer(n, v, raw)
	case !json.Valid(raw) || len(bytes.TrimSpace(raw)) != len(raw):
		return failf("is a string that holds no %v: change the type, or fix the producer", n.typ)
	}
	return d.literal(n, v, raw, optional)
}

// literal reads a value that has no parts, or whose type reads its parts itself.
func (d *decoder) literal(n *node, v reflect.Value, raw []byte, optional bool) *Error {
	first := raw[0]
	isNumber := first == '-' || '0' <= first && first <= '9'
	switch {
	case first == 'n':
		return d.null(n, v, raw, optional)
	case n.unmarshaler != nil:
		return d.own(n, v, raw)
	case isNumber && (n.isInt() || n.isUint()):
		return integer(n, v, raw)
	case isNumber && v.CanFloat():
		f, exact := parseFloat(raw, n.typ.Bits())
		if !exact {
			return roundedError(n.typ)
		}
		v.SetFloat(f)
	case isNumber && n.typ == numberType:
		v.SetString(string(raw))
	case first == '"' && (n.typ == numberType || n.kind == reflect.Slice && n.elem.kind == reflect.Uint8):
		if json.Unmarshal(raw, v.Addr().Interface()) != nil {
			return failf("is a string that is no %v (bytes travel as base64): change the type, or fix the producer", n.typ)
		}
	case first == '"' && n.kind == reflect.String:
		text, err := unquote(raw)
		v.SetString(string(text))
		return err
	case (first == 't' || first == 'f') && n.kind == reflect.Bool:
		v.SetBool(first == 't')
	default:
		return mismatch(n, first)
	}
	return nil
}

func integer(n *node, v reflect.Value, raw []byte) *Error {
	if n.isInt() {
		if i, err := strconv.ParseInt(string(raw), 10, n.typ.Bits()); err == nil {
			v.SetInt(i)
			return nil
		}
	} else if u, err := strconv.ParseUint(string(raw), 10, n.typ.Bits()); err == nil {
		v.SetUint(u)
		return nil
	}
	if bytes.ContainsAny(raw, ".eE") { // even 25.00 is refused, since it may be in euros where the field counts cents
		return failf("does not fit %v, because it is not written as an integer: check its unit, and change the type or fix the producer", n.typ)
	}
	return failf("does not fit %v, which takes only whole numbers in its range: change the type, or fix the producer", n.typ)
}

// null refuses to make a zero that nobody sent.
func (d *decoder) null(n *node, v reflect.Value, raw []byte, optional bool) *Error {
	if n.unmarshaler == jsonUnmarshaler {
		if err := d.own(n, v, raw); err != nil {
			return err
		}
	}
	switch n.kind {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		return nil
	}
	if optional || n.kind == reflect.String && n.typ != numberType || !v.IsZero() || writesNull(v) {
		return nil
	}
	return nullError(n)
}

func writesNull(v reflect.Value) bool {
	if !v.CanInterface() {
		return false
	}
	encoded, _ := json.Marshal(v.Addr().Interface())
	return string(encoded) == "null"
}

func nullError(n *node) *Error {
	return failf("is null, which would become a zero %v: if it is optional, make it a pointer", n.typ)
}

// own lets a type read itself.
func (d *decoder) own(n *node, v reflect.Value, raw []byte) *Error {
	if n.unmarshaler == textUnmarshaler {
		if raw[0] != '"' {
			return mismatch(n, raw[0])
		}
		text, err := unquote(raw)
		if err != nil {
			return err
		}
		return ownError(n, v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(text))
	}
	if n.typ != rawType && !d.state {
		if err := inspect(&scanner{data: raw}); err != nil {
			return err
		}
	}
	err := v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(raw)
	if err != nil && n.typ == timeType {
		return otherTime(v, raw)
	}
	return ownError(n, err)
}

// otherTime reads the near forms of RFC 3339 that Python and Java write. They have an offset, so they can mean only one instant.
func otherTime(v reflect.Value, raw []byte) *Error {
	for _, layout := range []string{`"2006-01-02 15:04:05Z07:00"`, `"2006-01-02T15:04:05Z0700"`, `"2006-01-02 15:04:05Z0700"`} {
		if t, err := time.Parse(layout, string(raw)); err == nil {
			v.Set(reflect.ValueOf(t))
			return nil
		}
	}
	return failf("is not a time in the format of RFC 3339, with an offset: change the type, or fix the producer")
}

func ownError(n *node, cause error) *Error {
	if cause == nil {
		return nil
	}
	err := failf("is refused by %v", n.typ)
	err.cause = cause
	return err
}

func mismatch(n *node, first byte) *Error {
	got := map[byte]string{'{': "an object", '[': "an array", '"': "a string", 't': "a boolean", 'f': "a boolean"}[first]
	if got == "" {
		got = "a number"
	}
	return failf("is %s, which does not fit %v: change the type, or fix the producer", got, n.typ)
}
