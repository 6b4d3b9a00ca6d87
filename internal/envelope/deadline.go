package envelope

import (
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// A message's deadline is the time after which no handler may start on it.
const (
	Deadline      = "millrace_deadline"       // RFC 3339
	DeadlineAfter = "millrace_deadline_after" // a duration, which the publish turns into a time
)

// ErrDeadline means that a message came to its handler after its deadline.
var ErrDeadline = errors.New("the message's deadline has passed")

// FixDeadline counts a deadline that is a duration from now, and checks the result.
func FixDeadline(metadata message.Metadata, now func() time.Time) error {
	if text := metadata[DeadlineAfter]; text != "" {
		after, err := time.ParseDuration(text)
		if err != nil {
			return fmt.Errorf("%w: bad deadline: %w", ErrInvalid, err)
		}
		metadata[Deadline] = now().Add(after).UTC().Format(time.RFC3339Nano)
		delete(metadata, DeadlineAfter)
	}
	if _, err := DeadlineOf(metadata); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

// DeadlineOf returns the zero time for a message that has no deadline.
func DeadlineOf(metadata message.Metadata) (time.Time, error) {
	text := metadata[Deadline]
	if text == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return time.Time{}, fmt.Errorf("the deadline %q is not a time such as 2030-01-02T15:04:05Z", Clip(text, 50))
	}
	return at, nil
}

// CheckDeadline returns an error if the deadline has come, or cannot be read.
func CheckDeadline(metadata message.Metadata, now func() time.Time) error {
	at, err := DeadlineOf(metadata)
	if !at.IsZero() && !now().Before(at) {
		return fmt.Errorf("%w: it was %s", ErrDeadline, at.UTC().Format(time.RFC3339))
	}
	return err
}

// PauseWithin shortens a pause so that it ends at the deadline, and the message becomes poison on time.
// Past the deadline it allows a second, and not zero: an outage may keep the message from becoming poison.
func PauseWithin(metadata message.Metadata, now func() time.Time, pause time.Duration) time.Duration {
	at, _ := DeadlineOf(metadata)
	if at.IsZero() {
		return pause
	}
	if left := at.Sub(now()); left > 0 {
		return min(pause, left)
	}
	return min(pause, time.Second)
}
