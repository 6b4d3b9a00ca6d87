// Package attempt stores a message's failed attempts. The record's type is poison.Attempt, which
// users see; it is a type parameter here because this package lies below that one.
package attempt

import "encoding/json"

// Bounds that keep a row's attempts well under a megabyte.
const (
	MaxError = 2 << 10
	MaxStack = 8 << 10
	maxKept  = 50
)

// Encode returns JSON, or "" for none. Of a long history it keeps the first attempt and the latest ones.
func Encode[T any](attempts []T) string {
	if len(attempts) == 0 {
		return ""
	}
	if extra := len(attempts) - maxKept; extra > 0 {
		attempts = append(attempts[:1:1], attempts[1+extra:]...)
	}
	encoded, _ := json.Marshal(attempts) // strings, numbers and times only
	return string(encoded)
}

// Decode treats damaged history as none, which costs the message nothing.
func Decode[T any](encoded []byte) []T {
	var attempts []T
	if len(encoded) == 0 || json.Unmarshal(encoded, &attempts) != nil {
		return nil
	}
	return attempts
}
