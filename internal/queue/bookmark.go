package queue

import (
	"sync"
	"time"
)

// While an old snapshot is open, such as that of a report or a dump, the database keeps every row that a queue has had since.
// A search from the start of the queue would walk them all. So searches begin at a bookmark.
//
// A row can commit after the bookmark has passed its due time. Some searches therefore begin further back, and the further the rarer.
// The bookmark only decides when a row is found. The order of a key does not depend on it.

// reaches say how far before the bookmark a search begins. Each is used up to looksPerReach times within its own length.
var reaches = [...]time.Duration{20 * time.Millisecond, 200 * time.Millisecond, 2 * time.Second, 20 * time.Second, 200 * time.Second}

const (
	looksPerReach = 20
	// A sweep searches from the start. If it takes longer than quickSweep, the next one waits sweepFactor times the excess, up to maxSweepGap.
	quickSweep  = 2 * time.Millisecond
	sweepFactor = 200
	maxSweepGap = 30 * time.Second
	minSweepGap = 100 * time.Millisecond
)

type bookmark struct {
	mu      sync.Mutex
	at      int64 // a due time, in microseconds
	rewinds int
	used    [len(reaches)]time.Time

	nextSweep time.Time
	lastSweep time.Duration
}

// search returns the due time at which to begin. Pass found the first due time that the search has seen, or else the time at which it began.
func (b *bookmark) search(maySweep bool) (from int64, found func(first int64)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	began, rewinds, depth := time.Now(), b.rewinds, 0
	for i, reach := range reaches {
		if began.Sub(b.used[i]) >= reach/looksPerReach {
			depth = i
		}
	}
	for i := range depth + 1 {
		b.used[i] = began
	}
	sweep := maySweep && !began.Before(b.nextSweep)
	if sweep {
		b.nextSweep = began.Add(maxSweepGap) // in case it times out
	} else {
		from = max(0, b.at-reaches[depth].Microseconds())
	}
	return from, func(first int64) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if first < b.at {
			b.at, b.rewinds = first, b.rewinds+1
		} else if b.rewinds == rewinds { // otherwise the search may have missed the row behind that rewind
			b.at = first
		}
		if took := time.Since(began); sweep { // one slow sweep may only mean a busy machine
			b.nextSweep = began.Add(min(max(sweepFactor*(min(took, b.lastSweep)-quickSweep), minSweepGap), maxSweepGap))
			b.lastSweep = took
		}
	}
}

// rewind is for rows that have become due again in their old place.
func (b *bookmark) rewind(to ...*Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range to {
		b.at, b.rewinds = min(b.at, d.Now.Add(-d.Waited).UnixMicro()), b.rewinds+1
	}
}
