package intake

import (
	"context"
	"math"
)

// The gate decides whether a handler may start a message now. It needs a free slot, a connection,
// a start from the rate limit, and a breaker that is closed. All of that comes before the message's
// transaction and its timeout, so no wait here is ever charged to a message.

// awaitGate keeps the handler's queue from being claimed while nothing may start. It returns how many rows are worth a claim.
func (f *feeder) awaitGate(ctx context.Context) (rows int, err error) {
	if err := f.limiter.await(ctx); err != nil {
		return 0, err
	}
	if err := f.breaker.await(ctx); err != nil {
		return 0, err
	}
	switch {
	case !f.breaker.isClosed():
		return 1, nil
	case f.limiter != nil:
		return f.limiter.claimSize, nil
	}
	return math.MaxInt, nil
}

// passGate waits until the message may start. It returns false, and holds nothing, if the message
// should go back to where it came from.
func (f *feeder) passGate(r *Run) bool {
	ctx, d := f.taking, r.delivery
	unwanted := func() bool { return ctx.Err() != nil || f.consumer.Paused() || d.Message.Context().Err() != nil }
	for {
		// A broker would only deliver a returned message again at once, so that one waits here.
		if d.HasRow() && f.breaker.blocksAll() || f.breaker.await(ctx) != nil || unwanted() {
			return false
		}
		if !r.takeSlot(ctx) || f.takeConnectionWithinRate(ctx, r) != nil || unwanted() {
			r.freeSlotAndPermit()
			return false
		}
		var allowed bool
		if allowed, r.probe = f.breaker.allow(ctx); allowed {
			return true
		}
		r.freeSlotAndPermit()
	}
}

// takeConnectionWithinRate asks the rate limit last, because a wait after that would let several messages start at the same moment.
// It holds no connection while it waits for the rate limit.
func (f *feeder) takeConnectionWithinRate(ctx context.Context, r *Run) error {
	for {
		if err := f.limiter.await(ctx); err != nil {
			return err
		}
		if f.cfg.TakesConnection {
			release, err := f.db.Connections.Acquire(ctx, f.queue)
			if err != nil {
				return err
			}
			r.connection.Store(&release)
		}
		if f.limiter.take(ctx) {
			return nil
		}
		r.freeConnection()
	}
}
