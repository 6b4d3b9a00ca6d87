package middleware

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// failures are a message's failed attempts.
type failures []poison.Attempt

type failuresKey struct{}

func (h failures) in(ctx context.Context) context.Context {
	if len(h) == 0 {
		return ctx
	}
	return context.WithValue(ctx, failuresKey{}, h)
}

func failuresOf(ctx context.Context) failures {
	h, _ := ctx.Value(failuresKey{}).(failures)
	return h
}

func (h failures) nextNumber() int {
	if len(h) == 0 {
		return 1
	}
	return h[len(h)-1].Number + 1
}

// next describes the attempt that has just failed.
func (h failures) next(err error, left int) poison.Attempt {
	return poison.Attempt{
		Number: h.nextNumber(), At: time.Now().UTC(), Left: left,
		Error: tables.ErrorText(err.Error()), Stack: tables.StackText(fault.Stack(err)),
	}
}

// Attempt returns the number of the attempt that ctx belongs to, counting from 1.
func Attempt(ctx context.Context) int { return failuresOf(ctx).nextNumber() }

// exhausted is the last error of a message that has no attempt left.
type exhausted struct {
	error
	attempts failures
	// canWait says that the message may wait in its queue, and that [Retry] will not run it again then.
	canWait bool
}

func (e exhausted) Unwrap() error { return e.error }
