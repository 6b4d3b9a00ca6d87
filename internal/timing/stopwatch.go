package timing

import (
	"context"
	"sync"
	"time"
)

const (
	stopwatchTick = 500 * time.Millisecond
	// A tick that comes this late shows that the whole process stood still.
	frozenFor = time.Second
)

// A Stopwatch counts only the time during which the process runs. A process can stand still
// because of SIGSTOP, a paused virtual machine or overload, and that is no message's fault.
type Stopwatch struct {
	mu                      sync.Mutex
	timer                   *time.Timer
	left, step              time.Duration
	lastTick                time.Time
	stopped, expired, froze bool

	onExpiry  func(context.Context)
	endExpiry func() // cancels onExpiry and waits for it
}

// StartStopwatch calls onExpiry once the process has run for limit. Stop ends the context of that call.
func StartStopwatch(limit time.Duration, onExpiry func(context.Context)) *Stopwatch {
	w := &Stopwatch{left: limit, step: min(limit, stopwatchTick), lastTick: time.Now(), onExpiry: onExpiry}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(w.step, w.tick)
	return w
}

// Extend lets the process run for limit more, counted from now.
func (w *Stopwatch) Extend(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left = limit + min(time.Since(w.lastTick), w.step)
}

// Stop reports whether the limit was reached, and whether the process stood still at some point.
// It returns after onExpiry has.
func (w *Stopwatch) Stop() (expired, froze bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	if w.expired {
		w.endExpiry()
	} else {
		w.count()
	}
	return w.expired, w.froze
}

func (w *Stopwatch) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	if w.count(); w.left > 0 {
		w.step = min(w.left, stopwatchTick)
		w.timer.Reset(w.step)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.onExpiry(ctx) })
	w.expired, w.endExpiry = true, func() { cancel(); running.Wait() }
}

func (w *Stopwatch) count() {
	now := time.Now()
	if passed := now.Sub(w.lastTick); passed < w.step+frozenFor {
		w.left -= passed
	} else {
		w.froze = true
	}
	w.lastTick = now
}
