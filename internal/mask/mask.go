// Package mask finds card numbers and credentials, and hides them in texts, errors, logs and shown payloads.
package mask

import "github.com/millrace-go/millrace/internal/fault"

// Failed replaces a text whose hook has panicked. It leaves out the panic's value, which may quote the text.
const Failed = "[hidden, because the redaction hook panicked]"

// Secrets hides what no error may carry by default: card numbers, passwords and tokens.
func Secrets(text string) string { return Cards(credentials(text)) }

// A Hook hides the sensitive parts of a text. A nil one hides nothing.
type Hook func(string) string

// Guard makes a Hook of a user's function, which may panic or end its goroutine.
func Guard(hook func(string) string) Hook {
	if hook == nil {
		return nil
	}
	return func(text string) (clean string) {
		if fault.Isolate(func() error { clean = hook(text); return nil }) != nil {
			return Failed
		}
		return clean
	}
}

// Text returns the text cleaned. Call it before cutting the text, because a hook cannot recognise half a secret.
func (h Hook) Text(text string) string {
	if h == nil || text == "" {
		return text
	}
	return h(text)
}

// Error returns err with its text cleaned. The result still matches whatever err matches.
func (h Hook) Error(err error) error {
	if h == nil || err == nil {
		return err
	}
	var text string
	if fault.Recover(func() error { text = err.Error(); return nil }) != nil { // a nil pointer, say, which has no text to leak
		return err
	}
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
