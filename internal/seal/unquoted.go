package seal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/internal/fault"
)

type openedKey struct{}

// Opened returns the context for a message whose payload was sealed, and now is plaintext.
func Opened(ctx context.Context) context.Context { return context.WithValue(ctx, openedKey{}, true) }

// WasOpened reports whether the context comes from [Opened].
func WasOpened(ctx context.Context) bool { return ctx.Value(openedKey{}) != nil }

// A discreet error can say what is wrong without anything from the payload.
type discreet interface {
	error
	Unquoted() string
}

// Unquoted replaces the text of a decoder's error. Decoders quote their input, and errors are stored and logged in clear.
// An outage keeps its text, because it is not about the input. The result still matches whatever err matches.
func Unquoted(err error) error {
	if fault.Of(err) == fault.Outage {
		return err
	}
	if e, ok := errors.AsType[discreet](err); ok {
		return fault.Reword(err, e.Unquoted())
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fault.Reword(err, fmt.Sprintf("the value that ends at byte %d does not fit %v", e.Offset, e.Type))
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fault.Reword(err, fmt.Sprintf("the JSON is invalid at byte %d", e.Offset))
	}
	return fault.Reword(err, fmt.Sprintf("an error of type %T, whose text is left out because it may quote sealed data", err))
}
