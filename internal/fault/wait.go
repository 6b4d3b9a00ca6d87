package fault

import (
	"errors"
	"time"
)

// A Reason says why a message waits without using an attempt. It is stored with the message's row.
type Reason string

// The reasons.
const (
	// Down means that something which the handler needs does not work.
	Down Reason = "outage"
	// NotNow means that the handler asked for the wait.
	NotNow Reason = "not now"
	// Locked means that another transaction is handling a copy of the message.
	Locked Reason = "locked"
	// SuspectRunning means that the message may have killed a process, and that another such message is running.
	SuspectRunning Reason = "suspect"
)

// IsReason reports whether a row's reason is one of these.
func IsReason(reason string) bool {
	switch Reason(reason) {
	case Down, NotNow, Locked, SuspectRunning:
		return true
	}
	return false
}

type explained struct {
	error
	reason Reason
}

func (e explained) Unwrap() error { return e.error }

// Mark makes err an [Outage] with this reason.
func (r Reason) Mark(err error) error { return Outage.Mark(explained{err, r}) }

// ReasonOf returns the reason of an outage.
func ReasonOf(err error) Reason {
	if e, ok := errors.AsType[explained](err); ok {
		return e.reason
	}
	return Down
}

type paused struct {
	error
	pause time.Duration
}

func (e paused) Unwrap() error { return e.error }

// WithPause notes how long the next try must wait.
func WithPause(err error, d time.Duration) error { return paused{err, d} }

// PauseOf returns what [WithPause] noted. An outage has no limit on its tries, so it cannot ask for no pause.
func PauseOf(err error) (d time.Duration, asked bool) {
	e, asked := errors.AsType[paused](err)
	return e.pause, asked && (e.pause > 0 || Of(err) != Outage)
}
