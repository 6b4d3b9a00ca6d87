package middleware

import (
	"time"

	"github.com/millrace-go/millrace/internal/fault"
)

// Permanent marks an error that no retry can cure, so the message is poison at once. It returns nil for nil.
func Permanent(err error) error { return fault.Permanent.Mark(err) }

// Outage marks an error that is not the message's fault, such as a dependency that is down. The
// message is tried again, without end, and uses up no attempt. It returns nil for nil.
func Outage(err error) error { return fault.Outage.Mark(err) }

// RetryAfter marks an error whose next attempt must wait for d, in place of the usual pause.
// The failed attempt still counts. It returns nil for nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return retryAfter{err, d}
}

// Later marks an error that will not pass in seconds, so the message skips its remaining in-place
// attempts and goes on to the later ones. It returns nil for nil.
func Later(err error) error {
	if err == nil {
		return nil
	}
	return later{err}
}

type retryAfter struct {
	error
	pause time.Duration
}

func (e retryAfter) Unwrap() error { return e.error }

type later struct{ error }

func (e later) Unwrap() error { return e.error }
