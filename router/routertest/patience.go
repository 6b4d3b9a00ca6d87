package routertest

import (
	"time"

	"github.com/millrace-go/millrace/router"
)

// inBubble reports whether the caller runs under package testing/synctest, whose times have no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}

// longestSleep is how long user code may run in virtual time: well past any handler's timeout.
func longestSleep(cfg router.Config) (timeout time.Duration) {
	for _, handler := range cfg.Handlers {
		timeout = max(timeout, handler.Timeout)
	}
	return max(timeout, timeout+time.Hour) // the sum can overflow
}

// pause waits before the harness looks at the router again. It returns how much of that wait is no sign of a stuck router.
func (h *Harness) pause() (excused time.Duration) {
	h.t.Helper()
	changed, began := h.code.changed.Next(), time.Now()
	running, since, _ := h.code.running()
	if !running || !inBubble() {
		time.Sleep(time.Millisecond)
		return 0
	}
	// Virtual time passes only while user code sleeps or is blocked, and nothing can be idle before that code returns.
	select {
	case <-changed:
	case <-time.After(h.longestSleep - time.Since(since)):
		h.failf("a handler is still running after %s of virtual time. Does it block? If it needs that long, raise its timeout", h.longestSleep)
	}
	return time.Since(began)
}
