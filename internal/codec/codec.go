// Package codec reads and writes the JSON of payloads and saga state, and refuses whatever would change a value on the way.
//
// The format is that of package encoding/json, which also writes it and checks its syntax. That package cannot say which fields
// a payload lacked, so the values are filled in here, in one pass that follows a plan of the type.
package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"
)

// CheckRead says why no payload can be read into a T without loss, by field.
func CheckRead[T any]() error { return planOf(reflect.TypeFor[T]()).readErr }

// Check is [CheckRead] for a type that is also written.
func Check[T any]() error { return planOf(reflect.TypeFor[T]()).err }

// Marshal returns the payload for a value, or an error if [Unmarshal] would not return that value.
func Marshal[T any](value T) ([]byte, error) { return marshal(&value, verifier{}) }

// MarshalState is [Marshal] for a value that the same program reads again. So an interface must also keep the type of its value.
func MarshalState[T any](value T) ([]byte, error) { return marshal(&value, verifier{state: true}) }

// marshal takes a pointer, because package json otherwise ignores a MarshalJSON that has a pointer receiver.
func marshal[T any](value *T, w verifier) ([]byte, error) {
	p := planOf(reflect.TypeFor[T]())
	if p.err != nil {
		return nil, p.err
	}
	if err := w.value(p.root, reflect.ValueOf(value).Elem(), false); err != nil {
		return nil, err.of("the value")
	}
	return json.Marshal(value)
}

// Unmarshal returns the value in a payload. It neither changes nor keeps the payload.
func Unmarshal[T any](payload []byte) (value T, err error) {
	if !utf8.Valid(payload) {
		return value, failf("is not UTF-8, from byte %d on: make the producer send UTF-8, or convert it in a codec", validPrefix(payload)).of("the payload")
	}
	d := decoder{scanner: scanner{data: bytes.TrimPrefix(payload, []byte("\uFEFF"))}} // some producers write a byte order mark
	return read[T](&d, "the payload")
}

// An Extra is a field deep in a stored state that the state's type lacks.
type Extra struct {
	// Member is the name of the outermost object's member that holds it, and Stored is that member's value.
	// If the state is an array, Stored is all of it.
	Member string
	Stored []byte
}

// UnmarshalState is [Unmarshal] for what this or another version of the program has written.
// It takes an empty object, since the type may have had no fields then. In an interface, a number that no float64 holds becomes a [json.Number].
func UnmarshalState[T any](stored []byte) (T, []Extra, error) {
	d := decoder{scanner: scanner{data: stored}, state: true}
	value, err := read[T](&d, "the state")
	if d.sawExtra {
		d.extras = append(d.extras, Extra{Stored: stored})
	}
	return value, d.extras, err
}

func read[T any](d *decoder, subject string) (zero T, _ error) {
	p := planOf(reflect.TypeFor[T]())
	if p.readErr != nil {
		return zero, p.readErr
	}
	if !json.Valid(d.data) {
		return zero, syntaxError(d.data).of(subject)
	}
	var value T
	v := reflect.ValueOf(&value).Elem()
	isNull := d.peek() == 'n'
	err := d.value(p.root, v, false)
	if err == nil && isNull && v.Kind() == reflect.String && !writesNull(v) {
		err = nullError(p.root) // a field may be empty, but here the string is all that there is
	}
	if err != nil {
		return zero, err.of(subject)
	}
	return value, nil
}

func syntaxError(data []byte) *Error {
	err := json.Unmarshal(data, new(struct{}))
	e := &Error{problem: "is not valid JSON", cause: err}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		e.problem += fmt.Sprint(" at byte ", syntax.Offset)
	}
	return e
}

func validPrefix(data []byte) (n int) {
	for {
		r, size := utf8.DecodeRune(data[n:])
		if r == utf8.RuneError && size <= 1 {
			return n
		}
		n += size
	}
}
