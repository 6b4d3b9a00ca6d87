package queue

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file leaves a handler's backlog in the transport. The pump stores messages only while the SQL queue has room for them.
// It never gives a message back for want of room, because that could break the order, and counts against a delivery limit.

const (
	// A message waits unacknowledged for room for a lease, and at most maxHold. Then it is stored without room,
	// because brokers take back a message that is held for long.
	maxHold = 20 * time.Second
	// One count admits this fraction of the bound. So counts are rare, and instances that count together overshoot little.
	sharesPerBound = 10
	// A full queue is counted again after this many times the length of the last count, and within maxRecount.
	recountFactor = 20
	maxRecount    = 2 * time.Second
	// probeSupply is how often a full handler with an open breaker takes another batch. All that it has stored may be bad.
	probeSupply = time.Minute
	// Beside an old snapshot, a count begins countReach before the first row of the last one. One in each maxSweepGap begins at the start.
	countReach = 2 * time.Second
)

// storeRoom is what the pump knows of the space in the SQL queue.
type storeRoom struct {
	// rows may be stored before the next count.
	rows int
	// exceeded says that the last batch was stored without room.
	exceeded    bool
	recountIn   time.Duration
	lastSupply  time.Time
	firstDue    int64     // as the last count found it
	countedAll  time.Time // when a count last began at the start
	storedPause bool      // a batch has been stored during this pause
}

// takeRoom waits until there is room for more rows, or until they have been held long enough.
func (h *Handler) takeRoom(rows int) {
	if h.db.Frozen() { // a test's clock sees only what waits in the database
		return
	}
	ctx, cancel := context.WithTimeout(h.taking, min(h.cfg.Lease, maxHold))
	defer cancel()
	found := h.awaitRoom(ctx, func() bool {
		// The first batch of a pause does not wait. Status cannot see a message that is held, and its row shows how long the pause has delayed it.
		return h.consumer.KnownPaused() && !h.room.storedPause
	})
	h.room.rows, h.room.exceeded, h.room.storedPause = h.room.rows-rows, !found, h.consumer.KnownPaused()
}

// awaitRoom reports whether room came before ctx ended or giveUp returned true.
func (h *Handler) awaitRoom(ctx context.Context, giveUp func() bool) bool {
	for pauses := timing.Backoff(); !h.hasRoom(ctx); {
		h.setPumping(false) // retries must not yield to a pump that waits for them
		pause := min(max(pauses.NextBackOff(), h.room.recountIn), maxRecount)
		if h.consumer.KnownPaused() { // this asks nothing of the database
			pause = min(pause, 100*time.Millisecond)
		}
		if giveUp() || timing.Sleep(ctx, pause) != nil {
			return false
		}
	}
	return true
}

func (h *Handler) hasRoom(ctx context.Context) bool {
	if h.consumer.KnownPaused() {
		return false
	}
	if h.room.storedPause = false; h.room.rows > 0 {
		return true
	}
	began := time.Now()
	err := h.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		h.room.rows, err = h.countRoom(ctx, s)
		return err
	})
	if h.room.recountIn = recountFactor * time.Since(began); err != nil && ctx.Err() == nil {
		h.db.Trouble("count stored messages", err)
	}
	return h.room.rows > 0
}

// countRoom returns how many rows may be stored before the next count.
func (h *Handler) countRoom(ctx context.Context, s sqldb.Querier) (int, error) {
	share := max(1, h.cfg.MaxStored/sharesPerBound)
	full := h.cfg.MaxStored - share + 1
	from := h.room.firstDue - countReach.Microseconds()
	if !h.consumer.oldSnapshot.Load() || time.Since(h.room.countedAll) > maxSweepGap {
		from, h.room.countedAll = 0, time.Now()
	}
	movable, first, err := tables.Queue.CountMovable(ctx, s, tables.Census{
		Queue: h.queue, From: from, Limit: full, Horizon: max(h.cfg.Lease, h.cfg.AckDelay) + time.Second,
		// A lane grows this long only while it is held. If it counted once it is free, all other keys would wait until it has caught up.
		LongLane: 2 * (h.cfg.MaxStored + moveRows),
	})
	if err != nil {
		return 0, err
	}
	if h.room.firstDue = first; movable >= full {
		return 0, nil
	}
	if h.breaker.isClosed() {
		return share, nil
	}
	// Each failed probe holds its key, which would make room for the whole backlog of a handler that cannot run it.
	switch all, err := tables.Queue.CountUpTo(ctx, s, h.queue, full); {
	case err != nil:
		return 0, err
	case all < full:
		h.room.lastSupply = time.Now()
		return share, nil
	case time.Since(h.room.lastSupply) < probeSupply:
		return 0, nil
	}
	h.room.lastSupply = time.Now()
	return 1, nil
}

// leaveUntilRoom ends the subscription, so that the transport keeps and counts the whole backlog. It reports whether it did.
func (h *Handler) leaveUntilRoom() (left bool) {
	// The end of the subscription would cancel the messages that run directly.
	if h.awaitRoom(h.taking, func() bool { return h.direct.Load() == 0 }) || h.taking.Err() != nil {
		return false
	}
	h.log.Debug("the handler is paused or has no room, so its messages stay in the transport")
	h.endSubscription()
	h.awaitRoom(h.taking, func() bool { return false })
	return true
}
