package queue

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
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

// After a search has taken slowSearch, each covers only one of slicesPerAge parts of the time since its start. So none times out.
const (
	slowSearch   = 2 * time.Second
	slicesPerAge = 16
	minSlice     = 10 * time.Minute
	maxAge       = 8 * 24 * time.Hour // the first slice has all that is older
	// The next slice of a sweep waits sliceFactor times as long as the last one took. The least gap leaves room for an ordinary poll.
	sliceFactor = 20
	minSliceGap = 300 * time.Millisecond
)

type bookmark struct {
	mu      sync.Mutex
	at      int64 // a due time, in microseconds
	rewinds int
	used    [len(reaches)]time.Time

	nextSweep time.Time
	lastSweep time.Duration
	openPoll  time.Time // when a poll began that has had no answer

	slow      bool
	swept     int64         // where the next slice of the sweep begins
	sweepTook time.Duration // of its slices so far
	// While claims go through slices that do not fill them, rewinds wait. Otherwise one old key could keep them from reaching new rows.
	crossing bool
	waiting  []int64 // at most one due time
}

// A search is one look at the queue.
type search struct {
	tables.DueTimes
	now     int64 // by the database's clock
	began   time.Time
	rewinds int
	sweep   bool
}

func (b *bookmark) beginClaim(now time.Time) search {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.begin(now, false)
}

func (b *bookmark) beginPoll(now time.Time) search {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.openPoll.IsZero() {
		b.noteTime(b.openPoll)
	}
	s := b.begin(now, !time.Now().Before(b.nextSweep))
	if b.openPoll = s.began; s.sweep {
		b.nextSweep = s.began.Add(maxSweepGap) // in case it times out
	}
	return s
}

func (b *bookmark) begin(now time.Time, sweep bool) search {
	s := search{now: now.UnixMicro(), began: time.Now(), rewinds: b.rewinds, sweep: sweep}
	depth := 0
	for i, reach := range reaches {
		if s.began.Sub(b.used[i]) >= reach/looksPerReach {
			depth = i
		}
	}
	for i := range depth + 1 {
		b.used[i] = s.began
	}
	start := b.at
	if s.From = max(0, b.at-reaches[depth].Microseconds()); sweep {
		s.From, start = b.swept, b.swept
	}
	age := min(s.now-start, maxAge.Microseconds())
	if left := age - max(age/slicesPerAge, minSlice.Microseconds()); b.slow && left > 0 {
		s.Until = s.now - left
	}
	return s
}

func (b *bookmark) noteTime(began time.Time) { b.slow = b.slow || time.Since(began) > slowSearch }

func (b *bookmark) fail(s search) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.noteTime(s.began)
}

// endClaim takes the first due time that the claim has seen, or [tables.NothingDue]. It reports whether there are more slices to search.
func (b *bookmark) endClaim(s search, first int64, full bool) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.move(s, first)
	if b.crossing = s.Until != 0 && !full; !b.crossing && len(b.waiting) > 0 {
		b.goBack(b.waiting[0])
		b.waiting, more = nil, true
	}
	return more || b.crossing
}

// endPoll is [bookmark.endClaim] for a value of [tables.Queue.FirstDueExpression].
func (b *bookmark) endPoll(s search, first int64) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.openPoll = time.Time{}
	if first == tables.QueuePaused {
		first = 0 // nothing was searched, so begin at the start after the pause
		s.Until = 0
	}
	if s.sweep {
		b.endSweep(s, first)
		return len(b.waiting) > 0
	}
	b.move(s, first)
	return s.Until != 0 || len(b.waiting) > 0
}

func (b *bookmark) endSweep(s search, first int64) {
	took := time.Since(s.began)
	if !b.slow { // one slow sweep may only mean a busy machine
		b.nextSweep = s.began.Add(min(max(sweepFactor*(min(took, b.lastSweep)-quickSweep), minSweepGap), maxSweepGap))
		b.lastSweep = took
		b.move(s, first)
		return
	}
	b.nextSweep = s.began.Add(min(max(sliceFactor*took, minSliceGap), maxSweepGap))
	if b.sweepTook += took; first != tables.NothingDue {
		b.goBack(first)
	} else if s.Until != 0 {
		b.swept = s.Until
		return
	}
	b.slow, b.swept, b.sweepTook = s.Until != 0 || first == 0 || b.sweepTook > slowSearch/2, 0, 0
}

func (b *bookmark) move(s search, first int64) {
	b.noteTime(s.began)
	if first == tables.NothingDue {
		first = cmp.Or(s.Until, s.now)
	}
	if first < b.at {
		b.goBack(first)
	} else if b.rewinds == s.rewinds { // otherwise the search may have missed the row behind that rewind
		b.at = first
	}
}

func (b *bookmark) goBack(to int64) {
	if b.crossing {
		b.waiting = []int64{slices.Min(append(b.waiting, to))}
	} else {
		b.at, b.rewinds = min(b.at, to), b.rewinds+1
	}
}

// rewind is for rows that have become due again in their old place.
func (b *bookmark) rewind(to ...*Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range to {
		b.goBack(d.Now.Add(-d.Waited).UnixMicro())
	}
}
