package envelope

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// These ask the outbox to debounce a message. It removes them.
const (
	Debounce    = "millrace_debounce" // the window, as a duration
	DebounceKey = "millrace_debounce_key"
)

// TakeDebounce returns the key and the window that a message asks for. The window is 0 if it asks for none.
// The debounce key becomes the message's key, unless that has one, so that the windows keep their order.
func TakeDebounce(metadata message.Metadata) (key string, window time.Duration, err error) {
	text := metadata[Debounce]
	if text == "" {
		return "", 0, nil
	}
	if window, _ = time.ParseDuration(text); window <= 0 {
		return "", 0, fmt.Errorf("%w: the window of outbox.Debounce is %q: it must be positive", ErrInvalid, Clip(text, 50))
	}
	if key = metadata[DebounceKey]; key == "" {
		return "", 0, fmt.Errorf("%w: the key of outbox.Debounce is empty: name what has changed, such as a product", ErrInvalid)
	}
	if metadata[Key] == "" {
		metadata[Key] = key
	}
	delete(metadata, Debounce)
	delete(metadata, DebounceKey)
	return key, window, nil
}

// AsksToWait reports whether a message has a delay or a debounce of Millrace's.
func AsksToWait(metadata message.Metadata) bool {
	return metadata[After] != "" || metadata[At] != "" || metadata[Debounce] != ""
}
