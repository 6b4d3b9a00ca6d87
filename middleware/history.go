package middleware

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// history is a message's failed attempts.
type history []poison.Attempt

type historyKey struct{}

func (h history) in(ctx context.Context) context.Context {
	if len(h) == 0 {
		return ctx
	}
	return context.WithValue(ctx, historyKey{}, h)
}

func historyOf(ctx context.Context) history {
	h, _ := ctx.Value(historyKey{}).(history)
	return h
}

func (h history) nextNumber() int {
	if len(h) == 0 {
		return 1
	}
	return h[len(h)-1].Number + 1
}

// next describes the attempt that has just failed.
func (h history) next(err error, left int) poison.Attempt {
	return poison.Attempt{
		Number: h.nextNumber(), At: time.Now().UTC(), Left: left,
		Error: tables.ErrorText(err.Error()), Stack: tables.StackText(fault.Stack(err)),
	}
}

// Attempt returns the number of the attempt that ctx belongs to, counting from 1.
func Attempt(ctx context.Context) int { return historyOf(ctx).nextNumber() }

// exhausted is the last error of a message that has no attempt left.
type exhausted struct {
	error
	attempts history
	// canWait says that the message may wait in its queue, and that [Retry] will not run it again then.
	canWait bool
}

func (e exhausted) Unwrap() error { return e.error }
