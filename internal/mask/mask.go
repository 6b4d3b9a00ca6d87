// Package mask applies a hook of package redact to texts, errors and logs.
package mask

import "github.com/millrace-go/millrace/internal/fault"

const (
	// Card begins what replaces a card number.
	Card = "[card ****"
	// Failed replaces a text whose hook has panicked. It leaves out the panic's value, which may quote the text.
	Failed = "[hidden, because the redaction hook panicked]"
)

// A Hook hides the sensitive parts of a text. A nil one hides nothing.
type Hook func(string) string

// Text returns the text cleaned. Call it before cutting the text, because a hook cannot recognise half a secret.
func (h Hook) Text(text string) (clean string) {
	if h == nil || text == "" {
		return text
	}
	if fault.Isolate(func() error { clean = h(text); return nil }) != nil {
		return Failed
	}
	return clean
}

// Error returns err with its text cleaned. The result still matches whatever err matches.
func (h Hook) Error(err error) error {
	if h == nil || err == nil {
		return err
	}
	text := err.Error()
	if clean := h.Text(text); clean != text {
		return fault.Reword(err, clean)
	}
	return err
}

// Then returns a hook that applies h, and then next.
func (h Hook) Then(next Hook) Hook {
	switch {
	case h == nil:
		return next
	case next == nil:
		return h
	}
	return func(text string) string { return next(h(text)) }
}
