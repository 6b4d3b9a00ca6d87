package queue

import (
	"context"
	"math"
	"time"
)

// The gate decides whether a handler may start a message now. It needs a free slot, a connection,
// a start from the rate limit, and a breaker that is closed. All of that comes before the message's
// transaction and its timeout, so no wait here is ever charged to a message.

// awaitGate keeps the handler's queue from being claimed while nothing may start. It returns how many rows are worth a claim.
func (h *Handler) awaitGate(ctx context.Context) (rows int, err error) {
	if err := h.limiter.await(ctx); err != nil {
		return 0, err
	}
	if err := h.breaker.await(ctx); err != nil {
		return 0, err
	}
	if rows = math.MaxInt; h.consumer.tenants.inUse() {
		rows, err = h.awaitSlot(ctx)
	}
	switch {
	case !h.breaker.isClosed():
		return 1, err
	case h.limiter != nil:
		return min(rows, h.limiter.claimSize), err
	}
	return rows, err
}

// claimAhead is how much work a handler with tenants claims beyond its free slots. Another tenant's message waits behind that.
const claimAhead = 50 * time.Millisecond

// awaitSlot returns how many rows can start soon, judged by the pace since the last claim.
func (h *Handler) awaitSlot(ctx context.Context) (rows int, err error) {
	select {
	case h.slots <- struct{}{}:
		<-h.slots
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if took := time.Since(h.paceSince); took > claimAhead/5 {
		h.pace, h.paceSince = int(h.started.Swap(0)*int64(claimAhead)/int64(took)), time.Now()
	}
	return max(1, cap(h.slots)-len(h.slots), h.pace), nil
}

// passGate waits until the message may start. It returns false, and holds nothing, if the message
// should go back to where it came from.
func (h *Handler) passGate(d *Delivery) bool {
	h.atGate.Add(1)
	defer h.atGate.Add(-1)
	ctx := h.taking
	unwanted := func() bool { return ctx.Err() != nil || h.consumer.Paused() || d.Message.Context().Err() != nil }
	for {
		// A broker would only deliver a returned message again at once, so that one waits here.
		if d.HasRow() && h.breaker.blocksAll() || h.breaker.await(ctx) != nil || unwanted() {
			return false
		}
		if !d.takeSlot(ctx) || h.takeConnectionWithinRate(ctx, d) != nil || unwanted() || !h.consumer.limits.start(d) {
			d.freeSlotAndPermit()
			return false
		}
		var allowed bool
		if allowed, d.probe = h.breaker.allow(ctx); allowed {
			h.started.Add(1)
			return true
		}
		d.freeSlotAndPermit()
	}
}

// nextIsWaiting reports whether a message of this handler would get the slot and the permit that another gives up now.
func (h *Handler) nextIsWaiting() bool {
	return (h.pumping.Load() || h.atGate.Load() > 0) && !h.db.Connections.OthersWait(h.queue)
}

// takeConnectionWithinRate asks the rate limit last, because a wait after that would let several messages start at the same moment.
// It holds no connection while it waits for the rate limit.
func (h *Handler) takeConnectionWithinRate(ctx context.Context, d *Delivery) error {
	for {
		if err := h.limiter.await(ctx); err != nil {
			return err
		}
		if h.cfg.TakesConnection {
			release, err := h.db.Connections.Acquire(ctx, h.queue)
			if err != nil {
				return err
			}
			d.connection.Store(&release)
		}
		if h.limiter.take(ctx) {
			return nil
		}
		d.freeConnection()
	}
}

func (d *Delivery) takeSlot(ctx context.Context) bool {
	select {
	case d.handler.slots <- struct{}{}:
		if d.hasSlot.Store(true); d.leftGate.Load() { // the handler settled the message itself, and went on
			d.freeSlotAndPermit()
		}
		return true
	case <-ctx.Done():
		return false
	}
}

// freeSlotAndPermit gives up the slot and an unused permit.
func (d *Delivery) freeSlotAndPermit() {
	if d.freeConnection(); !d.overdue.Load() || d.leftGate.Load() { // overdue code is still running
		d.consumer.limits.stop(d)
	}
	if d.hasSlot.Swap(false) {
		<-d.handler.slots
	}
}

func (d *Delivery) freeConnection() {
	if release := d.connection.Swap(nil); release != nil {
		(*release)()
	}
}

// leaveGate gives back all that the gate has given.
func (d *Delivery) leaveGate() {
	d.leftGate.Store(true)
	d.freeSlotAndPermit()
	d.consumer.limits.release(d)
	if d.probe && !d.breakerWasTold.Swap(true) {
		d.handler.breaker.skipProbe()
	}
}
