// Package fault says whose fault an error is, because only a message's own failures use up its attempts.
package fault

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/cenkalti/backoff/v5"

	"github.com/millrace-go/millrace/internal/pause"
)

// Kind is a verdict on an error.
type Kind int

// The kinds.
const (
	// Own is the message's failure, and the default.
	Own Kind = iota
	// Permanent is its own too, and will not go away.
	Permanent
	// Outage is never the message's fault.
	Outage
	// Blip is a deadlock or a broken connection on a database that answers. It is rarely the
	// message's fault, unless it keeps happening: a row too large for the server looks the same.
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

// freeBlips is how many blips in a row an attempt is forgiven.
const freeBlips = 5

// Outlast calls try until it succeeds, fails by its own fault, or ctx ends. It passes the other
// failures to waiting.
func Outlast(ctx context.Context, try func() error, waiting func(error)) error {
	var pauses *backoff.ExponentialBackOff
	for blips := 0; ; {
		err := try()
		kind := Of(err)
		if kind == Blip {
			blips++
		}
		if err == nil || ctx.Err() != nil || kind != Outage && (kind != Blip || blips > freeBlips) {
			return err
		}
		waiting(err)
		if pauses == nil {
			pauses = pause.Outage()
		}
		if pause.For(ctx, pauses.NextBackOff()) != nil {
			return err
		}
	}
}

// Panic is a recovered panic.
type Panic struct{ Value, Stack string }

func (p *Panic) Error() string { return "panic: " + p.Value }

// Recover turns a panic in fn into an error.
func Recover(fn func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = &Panic{Value: fmt.Sprint(r), Stack: string(debug.Stack())}
		}
	}()
	return fn()
}

// Stack returns the stack of the panic in err, if any.
func Stack(err error) string {
	if p, ok := errors.AsType[*Panic](err); ok {
		return p.Stack
	}
	return ""
}
