package middleware

import (
	"cmp"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
)

// Permanent marks an error that no retry can cure, so the message is poison at once. It returns nil for nil.
func Permanent(err error) error { return fault.Permanent.Mark(err) }

// Outage marks an error that is not the message's fault, such as a dependency that is down. The
// message is tried again, without end, and uses up no attempt. It returns nil for nil.
func Outage(err error) error { return fault.Outage.Mark(err) }

// NotNow says that the handler cannot do its work yet, for example because a gateway answered 429.
// The message is tried again after d, and this was no attempt. err says why, for the operator.
//
// Unlike the other marks it never returns nil, because that would count the message as handled.
func NotNow(err error, d time.Duration) error {
	return fault.NotNow.Mark(fault.WithPause(cmp.Or(err, errNotNow), d))
}

var errNotNow = errors.New("the handler asked to wait")

// RetryAfter marks an error whose next attempt must wait for d, in place of the usual pause.
// The failed attempt still counts: to wait at no cost, use [NotNow]. It returns nil for nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return fault.WithPause(err, d)
}

// Later marks an error that will not pass in seconds, so the message skips its remaining early
// attempts and goes on to the later ones. It returns nil for nil.
func Later(err error) error {
	if err == nil {
		return nil
	}
	return later{err}
}

type later struct{ error }

func (e later) Unwrap() error { return e.error }
