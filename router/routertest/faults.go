package routertest

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/store"
)

// Duplicate delivers every message so far once more, as a transport may at any time.
func (h *Harness) Duplicate() {
	h.t.Helper()
	h.RunUntilIdle()
	log, _ := h.transport.state()
	if len(log) == 0 {
		h.failf("there is no message to duplicate: deliver or publish one first")
	}
	for _, c := range log {
		if c.cause != repeated {
			h.transport.carry(carried{topic: c.topic, msg: c.msg, cause: repeated})
		}
	}
	h.RunUntilIdle()
}

// Outage makes the transport refuse to send until end is called. Meanwhile what the service publishes
// waits in the outbox. [Deliver] still works, so a handler can be seen to do without the transport.
func (h *Harness) Outage() (end func()) {
	h.t.Helper()
	h.RunUntilIdle()
	h.transport.down.Store(true)
	return func() {
		h.t.Helper()
		h.transport.down.Store(false)
		h.RunUntilIdle()
	}
}

// CrashBeforeAck acts as if the process died just after the handler's next success, so that the message
// comes again. A transactional handler has committed by then, and must not run a second time. An
// external one has had its effect but left no record, so it does run again, with the same
// [router.Info.IdempotencyKey].
//
// The test fails if it ends before the crash has happened.
func (h *Harness) CrashBeforeAck(handler string) {
	h.t.Helper()
	h.RunUntilIdle()
	handler = h.storedName(handler)
	if _, readers := h.transport.state(); readers[handler].topic == "" {
		h.failf("there is no handler %q; the handlers are %q", handler, slices.Sorted(maps.Keys(readers)))
	}
	h.crashes.arm(handler)
	h.t.Cleanup(func() {
		if h.crashes.take(handler) && !h.t.Failed() {
			h.t.Errorf("routertest: handler %q never succeeded after CrashBeforeAck, so the crash was not tested", handler)
		}
	})
}

var errCrash = middleware.Outage(errors.New("routertest: crashed before the ack"))

// crash is the middleware just around the handler's own.
func (h *Harness) crash(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx, received := msg.Context(), clone(msg)
		handler := message.HandlerNameFromCtx(ctx)
		out, err := next(msg)
		if err != nil || !h.crashes.take(handler) {
			return out, err
		}
		if _, commits := store.TxFrom(ctx); !commits {
			return nil, errCrash // costs no attempt
		}
		h.transport.carry(carried{msg: received, cause: repeated, only: handler})
		return out, nil
	}
}

// crashes lists a handler once for each crash that it is due.
type crashes struct {
	mu       sync.Mutex
	handlers []string
}

func (c *crashes) arm(handler string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlers = append(c.handlers, handler)
}

func (c *crashes) take(handler string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.handlers, handler)
	if i >= 0 {
		c.handlers = slices.Delete(c.handlers, i, i+1)
	}
	return i >= 0
}
