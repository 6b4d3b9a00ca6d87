package saga

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
)

// A Handler is the result of [On]. It says what happens to a message that comes too late, which is poison by default.
type Handler[S, T any] struct {
	saga     *Saga[S]
	afterEnd func(context.Context, *Instance[S], T) error
	drop     bool
}

var errTwoEnds = errors.New("a handler has both AfterEnd and DropAfterEnd: remove one")

// AfterEnd runs fn for a message that comes too late, for example to refund a payment.
// It may publish and change the state. The instance stays ended, so it can set no timer.
//
// A message that is too late for its step waits until the instance has ended.
func (h *Handler[S, T]) AfterEnd(fn func(ctx context.Context, s *Instance[S], value T) error) {
	h.saga.declare(func() error {
		if h.drop {
			return errTwoEnds
		}
		return setOnce("AfterEnd", &h.afterEnd, h.afterEnd != nil, fn, fn == nil)
	})
}

// DropAfterEnd says that a message which comes too late does not matter. After the end it is dropped, with a note in the instance.
// A caller that waits for its [Answer] gets a refusal.
// Before the end the handler's function runs, and an [Instance.Finish] or [Instance.Skip] that is too late does nothing.
func (h *Handler[S, T]) DropAfterEnd() {
	h.saga.declare(func() error {
		if h.drop = true; h.afterEnd != nil {
			return errTwoEnds
		}
		return nil
	})
}

// ended takes a message whose instance has ended.
func (h *Handler[S, T]) ended(ctx context.Context, s *Instance[S], topic string, value T) error {
	switch {
	case h.drop:
		s.received(ctx, topic, "dropped: it came after the end")
		s.dropped = true
		return nil
	case h.afterEnd == nil:
		return middleware.Permanent(s.tooLate("the instance has ended", addAfterEnd))
	case s.progress.Erased:
		return s.erased("AfterEnd needs its state: deal with the message by hand")
	}
	s.received(ctx, topic, "handled after the end")
	return h.afterEnd(ctx, s, value)
}

// missedStep fails a message that was too late for its step, so that the function's work is rolled back.
// Such a message gets the same result as one that comes a moment later, after the end.
func (h *Handler[S, T]) missedStep(s *Instance[S]) error {
	switch {
	case s.missed == "" || s.moved || h.drop:
		return nil
	case h.afterEnd == nil:
		return middleware.Permanent(s.tooLate(s.missed, addAfterEnd))
	case s.needsMessage(): // in an ordered handler, that message could be behind this one
		return middleware.Permanent(s.tooLate(s.missed, "Replay it when the instance has ended, so that AfterEnd runs"))
	}
	quiet := s.row.Now.Sub(s.row.UpdatedAt)
	return middleware.NotNow(s.tooLate(s.missed, "It waits for the end, and then AfterEnd runs"), min(max(quiet/2, 100*time.Millisecond), time.Minute))
}

const addAfterEnd = "Add AfterEnd to the handler and replay it, or DropAfterEnd if such messages do not matter. Or deal with it by hand and discard it"

func (s *Instance[S]) tooLate(why, next string) error {
	return fmt.Errorf("the message came too late for the instance %q of saga %s: %s. %s", s.ID(), s.saga.name, why, next)
}

// needsMessage reports whether the instance has a [Wait] step before it.
func (s *Instance[S]) needsMessage() bool {
	return s.progress.Reason == "" && slices.ContainsFunc(s.progress.Steps, func(at tables.SagaStep) bool {
		return at.Wait && (at.Status == tables.StepWaiting || at.Status == tables.StepRunning)
	})
}
