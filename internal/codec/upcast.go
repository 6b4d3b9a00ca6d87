package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
)

// Upcast returns a function that converts the JSON of one type into that of another.
func Upcast[Old, New any](convert func(Old) (New, error)) func([]byte) ([]byte, error) {
	if err := cmp.Or(CheckRead[Old](), Check[New]()); err != nil {
		return unfit{err}.upcast
	}
	return typed{reflect.TypeFor[Old](), reflect.TypeFor[New](), func(payload []byte) ([]byte, error) {
		old, err := Unmarshal[Old](payload)
		if err != nil {
			return nil, err
		}
		converted, err := convert(old)
		if err != nil {
			return nil, err
		}
		return Marshal(converted)
	}}.upcast
}

// typed answers the payload askTypes with itself, because a function can carry nothing else.
type typed struct {
	from, to reflect.Type
	convert  func([]byte) ([]byte, error)
}

var askTypes = []byte{0}

func (t typed) Error() string { return fmt.Sprint("an upcaster from ", t.from, " to ", t.to) }

func (t typed) upcast(payload []byte) ([]byte, error) {
	if len(payload) == 1 && &payload[0] == &askTypes[0] {
		return nil, t
	}
	return t.convert(payload)
}

// UpcastTypes returns the types of a function that [Upcast] made, and nil for any other.
func UpcastTypes(upcast func([]byte) ([]byte, error)) (from, to reflect.Type) {
	if reflect.ValueOf(upcast).Pointer() != reflect.ValueOf(typed{}.upcast).Pointer() {
		return nil, nil
	}
	_, answer := upcast(askTypes)
	t, _ := errors.AsType[typed](answer)
	return t.from, t.to
}

type unfit struct{ err error }

func (u unfit) upcast([]byte) ([]byte, error) { return nil, u.err }

// CheckUpcasters finds a function that is nil, or that [Upcast] made for a type that would lose values.
// A function has no other mark than its code, and no user's function may be called to find out.
func CheckUpcasters[F ~func([]byte) ([]byte, error)](upcasters []F) error {
	for _, upcast := range upcasters {
		if upcast == nil {
			return errors.New("an upcaster is nil")
		}
		if reflect.ValueOf(upcast).Pointer() == unfitCode {
			_, err := upcast(nil)
			return fmt.Errorf("an upcaster: %w", err)
		}
	}
	return nil
}

var unfitCode = reflect.ValueOf(unfit{}.upcast).Pointer()
