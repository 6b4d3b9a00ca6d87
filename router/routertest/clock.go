package routertest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/tables"
)

// tick is what the queue adds to each delay, so that nothing is due early.
const tick = time.Millisecond

// Now returns the harness's time. It starts as the real time, and moves only with [Harness.Advance].
func (h *Harness) Now() time.Time {
	h.t.Helper()
	now, err := h.db.Now(context.Background())
	h.check(err)
	return now
}

// RunUntilIdle returns once every message that is due has been sent and handled, along with all
// that followed from it. Call it after the test has published or replayed something itself.
// If the router is still busy after 30 seconds, the test fails with a list of what is waiting.
// Under package testing/synctest, the time that handlers sleep does not count.
func (h *Harness) RunUntilIdle() {
	h.t.Helper()
	h.Advance(0)
}

// Advance moves the clock of delays, schedules, later attempts, waits, rate limits, breakers and checks of prepared messages. It stops at
// each moment when something is due and runs until idle there, so a chain of delays plays out in
// order. It does not move [time.Now].
func (h *Harness) Advance(d time.Duration) {
	h.t.Helper()
	if d < 0 {
		h.t.Fatalf("routertest: the clock cannot go back: Advance(%s)", d)
	}
	h.start()
	defer h.code.beginTestsWait(nil)()
	// After that long, what is still missing will not be healed.
	for left := 10 * healingTime; h.healer != nil && h.transport.needsHealing() && min(d, left) >= heal.Tick; d, left = d-heal.Tick, left-heal.Tick {
		h.advance(heal.Tick)
		h.stepHealers()
	}
	h.advance(d)
}

func (h *Harness) advance(d time.Duration) {
	h.t.Helper()
	deadline := time.Now().Add(h.patience)
	for {
		next, wait := h.awaitIdle(&deadline)
		if wait > 0 && wait <= d && (next == 0 || wait <= next) {
			h.db.Advance(wait)
			d, deadline = d-wait, time.Now().Add(h.patience)
			continue
		}
		step := max(0, next-tick)
		if next == 0 || step > d {
			h.db.Advance(d)
			return
		}
		if step > 0 {
			deadline = time.Now().Add(h.patience)
		}
		h.db.Advance(next)
		d -= step
	}
}

// awaitIdle returns how long it is from then until the next message is due, and until the next tick of a schedule. Zero means never.
func (h *Harness) awaitIdle(deadline *time.Time) (nextMessage, nextTick time.Duration) {
	h.t.Helper()
	for {
		ctx, cancel := context.WithDeadline(context.Background(), *deadline)
		// A message arrives in the transport before it leaves the database, and the other way round.
		// So if the transport stood empty all the while, the query has missed nothing.
		before, idle := h.transport.progress()
		down := h.transport.down.Load()
		ticking, untilTick, scheduleErr := h.surveySchedules(ctx) // first, because a tick moves from its schedule to the outbox
		busy, due, err := h.survey(ctx, down)
		late := ctx.Err() != nil
		cancel()
		h.requireNoFinding()
		if late {
			h.failf("the router is still busy after %s. Does a handler block? Is a transaction of the test's still open?", h.patience)
		}
		h.check(errors.Join(scheduleErr, err))
		recovering := !down && h.Router.Degraded()
		if after, _ := h.transport.progress(); !ticking && !busy && !recovering && idle && before == after {
			return due, untilTick
		}
		*deadline = deadline.Add(h.pause())
	}
}

// survey wakes the queues that have work. It says whether any is busy, and how long it is until the next row is due.
func (h *Harness) survey(ctx context.Context, outage bool) (busy bool, next time.Duration, err error) {
	db, now := h.db.Pool(), h.db.Local()
	if backfills, err := tables.Backfills.UnderWay(ctx, db); err != nil || len(backfills) > 0 {
		return true, 0, err
	}
	gates, err1 := tables.Gates.All(ctx, db)
	paused, err2 := tables.Pauses.All(ctx, db)
	queues, err3 := tables.Queue.Activities(ctx, db)
	// A probe that starts or ends between these reads would make the queues look idle until the wrong time.
	gatesAfter, err4 := tables.Gates.All(ctx, db)
	busy = !maps.EqualFunc(gates, gatesAfter, func(a, b tables.Gate) bool {
		return a.NextStart.Equal(b.NextStart) && a.NextProbe.Equal(b.NextProbe) && a.OpenSince.Equal(b.OpenSince)
	})
	for _, q := range queues {
		due := q.NextDue.Sub(now)
		for _, opens := range []time.Time{gates[q.Queue].NextStart, gates[q.Queue].NextProbe} {
			if opens.After(now) {
				due = max(due, opens.Sub(now)+tick)
			}
		}
		switch {
		case slices.Contains(paused, q.Queue), outage && q.Queue == tables.OutboxQueue(h.service): // it cannot move
		case due <= 0:
			busy = true
			h.db.Wake(q.Queue)
			h.db.Nudge(q.Queue)
		case q.Leased:
			busy = true
		case next == 0 || due < next:
			next = due
		}
	}
	return busy, next, errors.Join(err1, err2, err3, err4)
}

// surveySchedules wakes the schedules that have work. It says whether any has, and how long it is until the next tick, or 0.
func (h *Harness) surveySchedules(ctx context.Context) (busy bool, next time.Duration, err error) {
	schedules, err := tables.Schedules.All(ctx, h.db.Pool(), h.service)
	for _, s := range schedules {
		due, paused := s.DueAt().Sub(h.db.Local()), !s.PausedAt.IsZero()
		switch {
		case !s.Fire.IsZero() || !paused && due <= 0:
			busy = true
			h.db.Wake(tables.ScheduleName(s.Service, s.Name))
		case !paused && (next == 0 || due < next):
			next = due
		}
	}
	return busy, next, err
}
