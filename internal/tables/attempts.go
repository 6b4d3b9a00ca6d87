package tables

import (
	"encoding/json"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
)

// Bounds that keep a row's attempts well under a megabyte.
const (
	maxError    = 2 << 10
	maxStack    = 8 << 10
	maxAttempts = 50
)

// ErrorText cuts an error's text to what is stored of it.
func ErrorText(text string) string { return envelope.Text(text, maxError) }

// StackText cuts a stack to what is stored of it.
func StackText(text string) string { return envelope.Text(text, maxStack) }

// EncodeAttempts returns JSON, or "" for none. Of a long history it keeps the first attempt and the latest ones.
// T is poison.Attempt, which this package cannot import.
func EncodeAttempts[T any](attempts []T) string {
	if len(attempts) == 0 {
		return ""
	}
	if extra := len(attempts) - maxAttempts; extra > 0 {
		attempts = append(attempts[:1:1], attempts[1+extra:]...)
	}
	encoded, _ := json.Marshal(attempts) // strings, numbers and times only
	return string(encoded)
}

// DecodeAttempts treats a damaged history as none, which costs the message nothing.
func DecodeAttempts[T any](encoded []byte) []T {
	var attempts []T
	if len(encoded) == 0 || json.Unmarshal(encoded, &attempts) != nil {
		return nil
	}
	return attempts
}

// A Wait says why a row was last put off without using an attempt. The zero value means that it was not.
type Wait struct {
	// Number counts such waits in a row, from 1.
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	Error  string    `json:"error"`
}

func (w Wait) encode() string {
	if w.Number == 0 {
		return ""
	}
	encoded, _ := json.Marshal(w) // a string, a number and a time
	return string(encoded)
}

func decodeWait(stored []byte) Wait {
	if len(stored) == 0 {
		return Wait{}
	}
	var w Wait
	if json.Unmarshal(stored, &w) != nil {
		return Wait{}
	}
	return w
}
