package codec

import (
	"bytes"
	"encoding/json"
	"slices"
)

// untyped reads the next value as package json does for an interface.
func (d *decoder) untyped() (any, *Error) {
	switch first := d.peek(); first {
	case '{':
		object := map[string]any{}
		for d.pos++; d.more(); {
			key, err := unquote(d.raw())
			if err != nil {
				return nil, err.inKey()
			}
			value, err := d.untyped()
			if err != nil {
				return nil, err.in(anyKey)
			}
			if earlier, twice := object[string(key)]; twice && d.conflict(earlier, value) {
				return nil, twiceError().in(anyKey)
			}
			object[string(key)] = value
		}
		return object, nil
	case '[':
		array := []any{}
		for d.pos++; d.more(); {
			value, err := d.untyped()
			if err != nil {
				return nil, err.inElement(len(array))
			}
			array = append(array, value)
		}
		return array, nil
	case '"':
		text, err := unquote(d.raw())
		return string(text), err
	case 't', 'f':
		d.raw()
		return first == 't', nil
	case 'n':
		d.raw()
		return nil, nil
	}
	raw := d.raw()
	switch f, exact := parseFloat(raw, 64); {
	case exact:
		return f, nil
	case d.state:
		return json.Number(raw), nil
	}
	return nil, roundedError("the float64 in an interface")
}

// inspect checks the next value for what is wrong in any type: half a surrogate pair, and one key with two values.
func inspect(s *scanner) *Error {
	switch s.peek() {
	case '"':
		_, err := unquote(s.raw())
		return err
	case '[':
		s.pos++
		for i := 0; s.more(); i++ {
			if err := inspect(s); err != nil {
				return err.inElement(i)
			}
		}
	case '{':
		return inspectObject(s)
	default:
		s.raw()
	}
	return nil
}

func inspectObject(s *scanner) *Error {
	type member struct{ key, value []byte }
	members := make([]member, 0, 8)
	for s.pos++; s.more(); {
		key, err := unquote(s.raw())
		s.peek()
		start := s.pos
		if err == nil {
			err = inspect(s)
		}
		if err != nil {
			return err.in(anyKey)
		}
		members = append(members, member{key, s.data[start:s.pos]})
	}
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
	for i := 1; i < len(members); i++ {
		if a, b := members[i-1], members[i]; bytes.Equal(a.key, b.key) && !bytes.Equal(a.value, b.value) {
			return twiceError().in(anyKey)
		}
	}
	return nil
}
