package intake

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/timing"
)

// A Run is a message that has passed the gate, and what it holds. Middlewares find it in the message's
// context. Its methods also work on nil, for a message that came from some other subscriber.
type Run struct {
	feeder   *feeder
	delivery *queue.Delivery
	probe    bool

	connection                atomic.Pointer[func()] // gives back a permit that no transaction has used yet
	hasSlot, ended            atomic.Bool
	duplicate, breakerWasTold atomic.Bool
}

type runKey struct{}

// From returns the run in a message's context, or nil.
func From(ctx context.Context) *Run {
	r, _ := ctx.Value(runKey{}).(*Run)
	return r
}

// DeliveryOf returns the message's delivery if it came through in, and otherwise nil.
func (r *Run) DeliveryOf(in *Intake) *queue.Delivery {
	if r == nil || r.feeder.Intake != in {
		return nil
	}
	return r.delivery
}

// Connection returns a permit for a transaction of the named queue's handler: the one that the gate took, or else a new one.
func (r *Run) Connection(ctx context.Context, db *instance.Instance, queue string) (release func(), err error) {
	if r != nil && r.feeder.db == db {
		if release := r.connection.Swap(nil); release != nil {
			return *release, nil
		}
	}
	return db.Connections.Acquire(ctx, queue)
}

// IsProbe reports whether the message runs to find out if an open breaker can close.
func (r *Run) IsProbe() bool { return r != nil && r.probe }

// Redact returns the hook of the message's store. A message that comes from no store gets the default masking.
func (r *Run) Redact() mask.Hook {
	if r == nil {
		return mask.Secrets
	}
	return r.feeder.db.Redact
}

// Duplicate notes that the handler did not run, so the result tells the breaker nothing.
func (r *Run) Duplicate() {
	if r != nil {
		r.duplicate.Store(true)
	}
}

// IsDuplicate reports whether [Run.Duplicate] was called.
func (r *Run) IsDuplicate() bool { return r != nil && r.duplicate.Load() }

// Report tells the breaker how the attempt ended.
func (r *Run) Report(ctx context.Context, err error) {
	switch {
	case r == nil || r.breakerWasTold.Swap(true):
	case !r.duplicate.Load() && !errors.Is(err, envelope.ErrDeadline) && !seal.LacksKey(err): // these say nothing about what the handler calls
		r.feeder.breaker.report(ctx, r.probe, err)
	case r.probe: // before the ack, so that the probe has ended when its row has gone
		r.feeder.breaker.skipProbe()
	}
}

// WaitContext returns a context for waiting. It ends as soon as a stop begins, while the message's own context lasts until the drain is over.
func (r *Run) WaitContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if r == nil {
		return ctx, cancel
	}
	stop := context.AfterFunc(r.feeder.taking, cancel)
	return ctx, func() { stop(); cancel() }
}

// Rest pauses in memory between attempts, and lets another message run meanwhile.
func (r *Run) Rest(ctx context.Context, d time.Duration) error {
	if r == nil {
		return timing.Sleep(ctx, d)
	}
	r.freeSlotAndPermit()
	if timing.Sleep(ctx, d) == nil {
		r.takeSlot(ctx)
	}
	return ctx.Err()
}

func (r *Run) takeSlot(ctx context.Context) bool {
	select {
	case r.feeder.slots <- struct{}{}:
		if r.hasSlot.Store(true); r.ended.Load() { // the handler settled the message itself, and went on
			r.freeSlotAndPermit()
		}
		return true
	case <-ctx.Done():
		return false
	}
}

// freeSlotAndPermit gives up the slot and an unused permit.
func (r *Run) freeSlotAndPermit() {
	r.freeConnection()
	if r.hasSlot.Swap(false) {
		<-r.feeder.slots
	}
}

func (r *Run) freeConnection() {
	if release := r.connection.Swap(nil); release != nil {
		(*release)()
	}
}

func (r *Run) end() {
	r.ended.Store(true)
	r.freeSlotAndPermit()
	if r.probe && !r.breakerWasTold.Swap(true) {
		r.feeder.breaker.skipProbe()
	}
}
