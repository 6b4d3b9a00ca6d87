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
	return func(payload []byte) ([]byte, error) {
		old, err := Unmarshal[Old](payload)
		if err != nil {
			return nil, err
		}
		converted, err := convert(old)
		if err != nil {
			return nil, err
		}
		return Marshal(converted)
	}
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
