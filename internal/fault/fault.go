// Package fault says whose fault an error is, because only a message's own failures use up its attempts.
package fault

import (
	"context"
	"errors"

	"github.com/cenkalti/backoff/v5"

	"github.com/millrace-go/millrace/internal/timing"
)

// Kind says whose fault an error is.
type Kind int

// The kinds.
const (
	// Own is the message's failure, and the default.
	Own Kind = iota
	// Permanent is the message's failure too, and will not go away.
	Permanent
	// Outage is never the message's fault.
	Outage
	// Blip is a deadlock, a broken connection on a database that answers, or a timeout while the
	// process stood still. It is rarely the message's fault, unless it keeps happening: a row too
	// large for the server looks the same.
	Blip
)

type marked struct {
	error
	kind Kind
}

func (m marked) Unwrap() error { return m.error }

// Mark gives err a kind that survives wrapping. It returns nil for nil.
func (k Kind) Mark(err error) error {
	if err == nil {
		return nil
	}
	return marked{err, k}
}

// Of returns the outermost kind in err.
func Of(err error) Kind {
	m, _ := errors.AsType[marked](err)
	return m.kind
}

// PermanentUnlessOutage marks the error of user code that would fail the same way again, such as a codec.
func PermanentUnlessOutage(err error) error {
	if Of(err) == Outage {
		return err
	}
	return Permanent.Mark(err)
}

// freeBlips is how many blips in a row an attempt is forgiven.
const freeBlips = 5

// Outlast calls try again after each outage or blip, and passes that error to waiting.
// It returns after a success, after the message's own failure, or when ctx ends.
func Outlast(ctx context.Context, try func() error, waiting func(error)) error {
	return repeat(ctx, try, waiting, true)
}

// OutlastBlips is [Outlast], but returns an outage at once, so that the caller can wait for it in the queue.
func OutlastBlips(ctx context.Context, try func() error) error {
	return repeat(ctx, try, func(error) {}, false)
}

func repeat(ctx context.Context, try func() error, waiting func(error), throughOutage bool) error {
	var pauses *backoff.ExponentialBackOff
	for blips := 0; ; {
		err := try()
		kind := Of(err)
		if kind == Blip {
			blips++
		}
		again := kind == Outage && throughOutage || kind == Blip && blips <= freeBlips
		if !again || ctx.Err() != nil {
			return err
		}
		waiting(err)
		if pauses == nil {
			pauses = timing.Backoff()
		}
		wait, asked := PauseOf(err)
		if !asked {
			wait = pauses.NextBackOff()
		}
		if timing.Sleep(ctx, wait) != nil {
			return err
		}
	}
}

// ErrCopyRunning makes a message wait until the run of its copy has ended.
var ErrCopyRunning = Locked.Mark(errors.New("a copy of the message is being handled"))
