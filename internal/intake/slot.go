package intake

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/queue"
)

// slot is a message's share of its handler's concurrency. The functions below find it in the
// message's context, and also work for a message that came by some other subscriber.
type slot struct {
	in          *Intake
	held, ended atomic.Bool
}

type slotKey struct{}

func slotOf(ctx context.Context) *slot {
	s, _ := ctx.Value(slotKey{}).(*slot)
	return s
}

func (s *slot) take(ctx context.Context) bool {
	select {
	case s.in.slots <- struct{}{}:
		if s.held.Store(true); s.ended.Load() { // the handler settled the message itself, and went on
			s.free()
		}
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *slot) free() {
	if s.held.Swap(false) {
		<-s.in.slots
	}
}

// Run makes one attempt, under the crash counting of [queue.Run].
func Run(ctx context.Context, fn func()) error {
	if s := slotOf(ctx); s != nil {
		return queue.Run(ctx, s.in.db, fn)
	}
	fn()
	return nil
}

// Patience returns a context for waiting. It ends as soon as the intake drains, while the message's own goes on.
func Patience(ctx context.Context) (context.Context, context.CancelFunc) {
	s := slotOf(ctx)
	ctx, cancel := context.WithCancel(ctx)
	if s == nil {
		return ctx, cancel
	}
	stop := context.AfterFunc(s.in.taking, cancel)
	return ctx, func() { stop(); cancel() }
}

// Rest pauses between attempts, and lets another message run meanwhile.
func Rest(ctx context.Context, d time.Duration) error {
	s := slotOf(ctx)
	if s == nil {
		return pause.For(ctx, d)
	}
	s.free()
	if pause.For(ctx, d) == nil {
		s.take(ctx)
	}
	return ctx.Err()
}
