package codec

import (
	"reflect"
	"time"
	"unicode/utf8"
)

// differs reports whether a value came back as another. It does not tell nil from empty, or one zone from another.
func (w verifier) differs(sent, back reflect.Value) bool {
	t := sent.Type()
	switch kind := t.Kind(); {
	case isScalar(kind):
		return !sent.Equal(back)
	case t == timeType && sent.CanInterface():
		return !sent.Interface().(time.Time).Equal(back.Interface().(time.Time))
	case marshalerOf(t) != nil && unmarshalerOf(t) != nil:
		return zeroed(sent, back)
	case kind == reflect.Pointer || kind == reflect.Interface:
		if sent.IsNil() || back.IsNil() {
			return sent.IsNil() != back.IsNil()
		}
		if sent.Elem().Type() != back.Elem().Type() {
			return w.state
		}
		return w.differs(sent.Elem(), back.Elem())
	case kind == reflect.Struct:
		return anyField(sent, back, w.differs)
	case kind != reflect.Map && kind != reflect.Slice && kind != reflect.Array:
		return false
	case sent.Len() != back.Len():
		return true
	}
	for key, elem := range sent.Seq2() {
		var other reflect.Value
		if t.Kind() != reflect.Map {
			other = back.Index(int(key.Int()))
		} else if other = back.MapIndex(key); !other.IsValid() && !isScalar(key.Kind()) {
			continue // equal times, for example, need not be one key
		}
		if !other.IsValid() || w.differs(elem, other) {
			return true
		}
	}
	return false
}

// zeroed is the weaker test for a type that both writes and reads itself. Such a type may have several forms of one value,
// as a decimal has. So it reports only a part that came back empty, or text that was repaired.
func zeroed(sent, back reflect.Value) bool {
	switch {
	case sent.Type() == timeType && sent.CanInterface():
		return !sent.Interface().(time.Time).IsZero() && back.Interface().(time.Time).IsZero()
	case sent.Kind() == reflect.Struct:
		return anyField(sent, back, zeroed)
	case sent.Kind() == reflect.String && !utf8.ValidString(sent.String()):
		return !sent.Equal(back)
	case sent.Kind() == reflect.Pointer:
		return !sent.IsNil() && !sent.Elem().IsZero() && back.IsNil()
	}
	return !isEmpty(sent) && isEmpty(back)
}

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

// anyField reports whether test holds for a field that JSON could see.
func anyField(a, b reflect.Value, test func(a, b reflect.Value) bool) bool {
	for i := range a.NumField() {
		if sf := a.Type().Field(i); (sf.IsExported() || sf.Anonymous) && !carriesNothing(a.Type(), sf) && test(a.Field(i), b.Field(i)) {
			return true
		}
	}
	return false
}
