package cron

import (
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
)

// firstKept returns the first tick that the rule for catching up keeps. The row's next tick must be due.
func (e Expression) firstKept(row tables.Schedule, now time.Time) time.Time {
	tick := row.Next
	if !row.CatchUpAll {
		tick = e.latest(tick, now)
	}
	if oldest := now.Add(-row.CatchUpWithin); row.CatchUpWithin > 0 && tick.Before(oldest) {
		tick = e.Next(oldest.Add(-1))
	}
	return tick
}

// CatchingUp says which due ticks the schedule would publish now, and which it would drop. It is empty if none is due.
func CatchingUp(row tables.Schedule, now time.Time) string {
	if row.Next.After(now) {
		return ""
	}
	e, err := ParseStored(row.Expression)
	if err != nil {
		return "catches up on ticks that cannot be listed here: " + err.Error()
	}
	kept := e.firstKept(row, now)
	return "publishes " + e.ticks(kept, now) + ", and drops " + e.ticks(row.Next, kept.Add(-1))
}

// ticks describes those from first to end.
func (e Expression) ticks(first, end time.Time) string {
	const most = 1000
	write := func(t time.Time) string { return t.In(e.zone).Format("2006-01-02 15:04:05Z07:00") }
	n := 0
	for tick := first; n <= most && !tick.After(end); tick = e.Next(tick) {
		n++
	}
	switch {
	case n == 0:
		return "no tick"
	case n == 1:
		return "the tick of " + write(first)
	case n > most:
		return fmt.Sprintf("over %d ticks from %s to %s", most, write(first), write(e.latest(first, end)))
	}
	return fmt.Sprintf("%d ticks from %s to %s", n, write(first), write(e.latest(first, end)))
}
