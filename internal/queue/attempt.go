package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file is what the middlewares ask of a delivery during an attempt.
// Each method also works on nil, for a message that came from some other subscriber.

// HasQueue reports whether the message can wait in its handler's SQL queue.
func (d *Delivery) HasQueue() bool { return d != nil && d.handler != nil }

// Clock estimates the database's clock. Without a database it is the process's time.
func (d *Delivery) Clock() time.Time {
	if d == nil {
		return time.Now().UTC()
	}
	return d.consumer.db.Time()
}

// Redact returns the hook of the message's store. Without a store it is the default masking.
func (d *Delivery) Redact() mask.Hook {
	if !d.HasQueue() {
		return mask.Secrets
	}
	return d.consumer.db.Redact
}

// RunWork runs a transaction of the named queue's handler, with the permit that the gate took, or else with a new one.
func (d *Delivery) RunWork(ctx context.Context, db *instance.Instance, queue string, work sqldb.Work) (err error) {
	var permit *func()
	if d != nil {
		if work.Limit = cmp.Or(work.Limit, d.TxLimit); d.consumer.db == db {
			permit = d.connection.Swap(nil)
		}
	}
	if permit == nil && d.Skipped() { // no user code runs, and long runs may have all the permits
		work.Release = func() {}
		return db.RunWork(ctx, work)
	}
	if permit == nil {
		if work.Release, err = db.Connections.Acquire(ctx, queue); err != nil {
			return fault.Outage.Mark(err)
		}
		return db.RunWork(ctx, work)
	}

	madeWay := false
	if work.Release = *permit; d.handler.ready != nil && work.Before != nil { // otherwise the last COMMIT would wait for user code
		work.Relay = sqldb.Relay{Ready: d.handler.ready, Wanted: d.handler.nextIsWaiting, MakeWay: func() {
			madeWay = true
			(*permit)()
			d.freeSlotAndPermit()
		}}
	}
	if err = db.RunWork(ctx, work); err != nil && madeWay { // it may run again at once
		d.takeSlot(ctx)
	}
	return err
}

// IsProbe reports whether the message runs to find out if an open breaker can close.
func (d *Delivery) IsProbe() bool { return d != nil && d.probe }

// Duplicate notes that the handler did not run, so the result tells the breaker nothing.
func (d *Delivery) Duplicate() {
	if d != nil {
		d.duplicate.Store(true)
	}
}

// IsDuplicate reports whether [Delivery.Duplicate] was called.
func (d *Delivery) IsDuplicate() bool { return d != nil && d.duplicate.Load() }

// TellBreaker says how the attempt ended.
func (d *Delivery) TellBreaker(ctx context.Context, err error) {
	switch {
	case !d.HasQueue() || d.handler.breaker == nil || d.breakerWasTold.Swap(true):
	case !d.duplicate.Load() && !errors.Is(err, envelope.ErrDeadline) && !seal.LacksKey(err): // these say nothing about what the handler calls
		ctx, cancel := d.WaitContext(ctx)
		defer cancel()
		d.handler.breaker.report(ctx, d.probe, err)
	case d.probe: // before the ack, so that the probe has ended when its row has gone
		d.handler.breaker.skipProbe()
	}
}

// WaitContext returns a context for waiting. It ends as soon as a stop begins, while the message's own context lasts until the drain is over.
func (d *Delivery) WaitContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if !d.HasQueue() {
		return ctx, cancel
	}
	stop := context.AfterFunc(d.taking, cancel)
	if d.taking.Err() != nil {
		cancel()
	}
	return ctx, func() { stop(); cancel() }
}

// Rest pauses in memory between attempts, and lets another message run meanwhile.
func (d *Delivery) Rest(ctx context.Context, pause time.Duration) error {
	if !d.HasQueue() {
		return timing.Sleep(ctx, pause)
	}
	d.freeSlotAndPermit()
	if timing.Sleep(ctx, pause) == nil {
		d.takeSlot(ctx)
	}
	return ctx.Err()
}
