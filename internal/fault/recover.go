package fault

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/millrace-go/millrace/internal/stack"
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

// Isolate is [Recover] for user code, which may also call runtime.Goexit. Nothing can stop that
// from ending its goroutine, so fn gets a goroutine of its own.
func Isolate(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		stack.Grow()
		returned := false
		defer func() {
			if !returned {
				result <- &Panic{Value: "runtime.Goexit was called", Stack: string(debug.Stack())}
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
