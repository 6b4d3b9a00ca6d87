package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Panic is a recovered panic, or a call of runtime.Goexit.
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

// Goexit returns the error for a goroutine that runtime.Goexit is ending. Call it from a deferred function.
func Goexit() *Panic { return &Panic{Value: "runtime.Goexit was called", Stack: string(debug.Stack())} }

// Isolate is [Recover] for user code, which may also call runtime.Goexit. Nothing can stop that
// from ending its goroutine, so fn gets a goroutine of its own.
func Isolate(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		returned := false
		defer func() {
			if !returned {
				result <- Goexit()
			}
		}()
		result <- Recover(fn)
		returned = true
	}()
	return <-result
}

// Stack returns the stack of the panic in err, if any.
func Stack(err error) string {
	if p, ok := errors.AsType[*Panic](err); ok {
		return p.Stack
	}
	return ""
}
