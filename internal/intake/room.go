package intake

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
)

// room is what the pump knows of the space in the SQL queue.
type room struct {
	// rows may be stored before the next count.
	rows int
	// exceeded says that the last batch was stored without room.
	exceeded    bool
	recountIn   time.Duration
	lastSupply  time.Time
	storedPause bool // a batch has been stored during this pause
}

// takeRoom waits until there is room for more rows, or until they have been held long enough.
func (f *feeder) takeRoom(rows int) {
	if f.db.Frozen() { // a test's clock sees only what waits in the database
		return
	}
	ctx, cancel := context.WithTimeout(f.taking, min(f.cfg.Lease, maxHold))
	defer cancel()
	found := f.awaitRoom(ctx, func() bool {
		// The first batch of a pause does not wait. Status cannot see a message that is held, and its row shows how long the pause has delayed it.
		return f.consumer.KnownPaused() && !f.room.storedPause
	})
	f.room.rows, f.room.exceeded, f.room.storedPause = f.room.rows-rows, !found, f.consumer.KnownPaused()
}

// awaitRoom reports whether room came before ctx ended or giveUp returned true.
func (f *feeder) awaitRoom(ctx context.Context, giveUp func() bool) bool {
	for pauses := timing.Backoff(); !f.hasRoom(ctx); {
		f.setPumping(false) // retries must not yield to a pump that waits for them
		pause := min(max(pauses.NextBackOff(), f.room.recountIn), maxRecount)
		if f.consumer.KnownPaused() { // this asks nothing of the database
			pause = min(pause, 100*time.Millisecond)
		}
		if giveUp() || timing.Sleep(ctx, pause) != nil {
			return false
		}
	}
	return true
}

func (f *feeder) hasRoom(ctx context.Context) bool {
	if f.consumer.KnownPaused() {
		return false
	}
	if f.room.storedPause = false; f.room.rows > 0 {
		return true
	}
	began := time.Now()
	err := f.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		f.room.rows, err = f.countRoom(ctx, s)
		return err
	})
	if f.room.recountIn = recountFactor * time.Since(began); err != nil && ctx.Err() == nil {
		f.db.Trouble("count stored messages", err)
	}
	return f.room.rows > 0
}

// countRoom returns how many rows may be stored before the next count.
func (f *feeder) countRoom(ctx context.Context, s sqldb.Querier) (int, error) {
	share := max(1, f.cfg.MaxStored/sharesPerBound)
	full := f.cfg.MaxStored - share + 1
	movable, err := tables.Queue.CountMovable(ctx, s, tables.Census{
		Queue: f.queue, Limit: full, Horizon: max(f.cfg.Lease, f.cfg.AckDelay) + time.Second,
		// A lane grows this long only while it is held. If it counted once it is free, all other keys would wait until it has caught up.
		LongLane: 2 * (f.cfg.MaxStored + moveRows),
	})
	if err != nil || movable >= full {
		return 0, err
	}
	if f.breaker.isClosed() {
		return share, nil
	}
	// Each failed probe holds its key, which would make room for the whole backlog of a handler that cannot run it.
	switch all, err := tables.Queue.CountUpTo(ctx, s, f.queue, full); {
	case err != nil:
		return 0, err
	case all < full:
		f.room.lastSupply = time.Now()
		return share, nil
	case time.Since(f.room.lastSupply) < probeSupply:
		return 0, nil
	}
	f.room.lastSupply = time.Now()
	return 1, nil
}

// leaveUntilRoom ends the subscription, so that the transport keeps and counts the whole backlog. It reports whether it did.
func (f *feeder) leaveUntilRoom() (left bool) {
	// The end of the subscription would cancel the messages that run directly.
	if f.awaitRoom(f.taking, func() bool { return f.direct.Load() == 0 }) || f.taking.Err() != nil {
		return false
	}
	f.log.Debug("the handler is paused or has no room, so its messages stay in the transport")
	f.endSubscription()
	f.awaitRoom(f.taking, func() bool { return false })
	return true
}
