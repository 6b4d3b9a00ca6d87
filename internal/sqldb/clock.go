package sqldb

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// Clock lets a test harness stop and move the database's clock, as one handle sees it.
type Clock struct {
	skew   atomic.Int64 // microseconds added to the database's clock
	frozen atomic.Int64 // if set, the time that stands in for the database's clock
	moved  timing.Broadcast
}

// Advance moves the clock forward.
func (c *Clock) Advance(d time.Duration) {
	c.skew.Add(d.Microseconds())
	c.moved.Raise()
}

// Freeze stops the clock, so that only [Clock.Advance] moves it.
func (c *Clock) Freeze() { c.frozen.Store(time.Now().UnixMicro()) }

// Frozen reports whether [Clock.Freeze] was called.
func (c *Clock) Frozen() bool { return c.frozen.Load() != 0 }

// Local returns the process's time, stopped and moved as the database's clock is.
func (c *Clock) Local() time.Time {
	now := time.Now()
	if c.Frozen() {
		now = time.UnixMicro(c.frozen.Load())
	}
	return now.Add(time.Duration(c.skew.Load()) * time.Microsecond)
}

// SleepUntil returns when [Clock.Local] has reached t, or with the context's error.
func (c *Clock) SleepUntil(ctx context.Context, t time.Time) error {
	for ctx.Err() == nil {
		moved := c.moved.Next()
		left := t.Sub(c.Local())
		if left <= 0 {
			break
		}
		var passed <-chan time.Time
		if !c.Frozen() {
			passed = time.After(left)
		}
		select {
		case <-passed:
		case <-moved:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
