package sqldb

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// SQLite's busy handler looks for the write lock every 100 ms, so it cannot miss a gap of this length.
	sqliteGap = 120 * time.Millisecond
	// The gap comes after the write lock has been held almost without a break for this long.
	sqliteStreak = time.Second
)

// sqliteWriter lets Millrace's transactions take SQLite's one write lock one after another. SQLite's own wait
// for that lock only sleeps and looks again, so a writer that is always busy would starve the
// application. Therefore it leaves a gap now and then.
type sqliteWriter struct {
	locked chan struct{}
	since  time.Time     // when it was last locked or unlocked
	streak time.Duration // grows while it is locked, and shrinks four times as fast while it is not
}

func newSQLiteWriter() *sqliteWriter { return &sqliteWriter{locked: make(chan struct{}, 1)} }

func (w *sqliteWriter) lock(ctx context.Context) error {
	select {
	case w.locked <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	free := min(time.Since(w.since), sqliteStreak)
	if w.streak = max(0, w.streak-4*free); w.streak >= sqliteStreak {
		_ = timing.Sleep(ctx, sqliteGap-free)
		w.streak = 0
	}
	w.since = time.Now()
	return nil
}

func (w *sqliteWriter) unlock() {
	w.streak += time.Since(w.since)
	w.since = time.Now()
	<-w.locked
}
