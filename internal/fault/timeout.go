package fault

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// overdueAfter is how long user code may take to notice that its context has ended.
const overdueAfter = time.Second

type timeoutError interface {
	error
	Timeout() bool
}

// Within calls fn with a context that ends after timeout. It calls onOverdue if fn goes on running after that.
// A timeout that passed while the process stood still is a [Blip].
func Within(ctx context.Context, timeout time.Duration, onOverdue func(context.Context), fn func(context.Context) error) (err error) {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	watch := timing.StartStopwatch(max(timeout, timeout+overdueAfter), onOverdue) // the sum can overflow
	defer func() {
		if overdue, froze := watch.Stop(); !froze || overdue || Of(err) != Own {
			return
		}
		// The handler's clients have timeouts of their own, and those passed too.
		if e, ok := errors.AsType[timeoutError](err); ok && e.Timeout() || !time.Now().Before(deadline) {
			err = Blip.Mark(err)
		}
	}()
	return fn(ctx)
}
