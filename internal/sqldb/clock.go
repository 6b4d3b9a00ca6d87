package sqldb

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// Clock knows how far the database's clock is from the process's. It also lets a test harness stop
// and move the database's clock, as one handle sees it.
type Clock struct {
	skew   atomic.Int64 // microseconds added to the database's clock
	frozen atomic.Int64 // if set, the time that stands in for the database's clock
	moved  timing.Broadcast

	offset atomic.Int64 // nanoseconds by which the database's clock is ahead of [Clock.Local]
}

// Time estimates the database's clock without asking it. It is as recent as the last [DB.SyncClock].
func (c *Clock) Time() time.Time { return c.Local().Add(time.Duration(c.offset.Load())).UTC() }

// SyncClock reads the database's clock, and corrects [Clock.Time] by it.
func (db *DB) SyncClock(ctx context.Context) error {
	if db.dialect == SQLite { // it runs in this process
		return nil
	}
	return db.Read(ctx, func(ctx context.Context, s Querier) error {
		before := db.Local()
		now, err := s.Now(ctx)
		if err != nil {
			return fmt.Errorf("read the database's clock: %w", err)
		}
		// The server read its clock at some point during the call. Moving the offset only as far as
		// that proves necessary keeps a slow call from making the estimate worse.
		least, most := now.Sub(db.Local()), now.Sub(before)
		db.offset.Store(int64(min(max(time.Duration(db.offset.Load()), least), most)))
		return nil
	})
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
