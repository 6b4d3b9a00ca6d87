package queue

import (
	"context"
	"log/slog"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

const overdueText = "user code is still running after its timeout or its cancel: it must return when its context ends"

// Within calls user code with a context that ends after timeout. Nothing can stop code that ignores its
// context. Its message keeps its lease and its key, so that no second run overlaps, but gives up its slot and its place in the prefetch.
func Within(ctx context.Context, timeout time.Duration, fn func(context.Context) error) error {
	d := From(ctx)
	if d != nil {
		d.run.update(func() { d.run.deadline = time.Now().Add(timeout) })
	}
	return fault.Within(ctx, timeout, func(ctx context.Context) {
		if d == nil {
			slog.Error(overdueText, "timeout", timeout)
		} else if d.becomeOverdue(slog.Duration("timeout", timeout)) && d.becomeHolder(ctx) == nil {
			d.beginRun()
			d.consumer.runs.urgent.Raise()
		}
	}, fn)
}

// setAsideIfDeaf makes a run overdue that goes on after its cancel. Its timeout may be hours away.
func (d *Delivery) setAsideIfDeaf(grace time.Duration) {
	r := &d.run
	r.moving.Lock()
	defer r.moving.Unlock()
	r.mu.Lock()
	deaf := !r.ended && !r.skipped && !r.cancelled.IsZero() && time.Since(r.cancelled) > grace
	r.mu.Unlock()
	if deaf && d.becomeOverdue(slog.Bool("cancelled", true)) {
		r.update(func() {})
	}
}

// becomeOverdue reports false if the run was overdue already.
func (d *Delivery) becomeOverdue(why slog.Attr) bool {
	if d.overdue.Swap(true) {
		return false
	}
	c := d.consumer
	c.overdueLog.Write(slog.String("queue", c.cfg.Queue), slog.String("id", envelope.Clip(d.messageID, envelope.MaxID)), why)
	if unlock := d.endSuspectRun.Load(); unlock != nil {
		(*unlock)()
	}
	if c.setAside(d) {
		d.freeSlotAndPermit()
	}
	return true
}

// setAside takes an overdue delivery out of the consumer's bounds, so that others take its place.
// It reports false once ten times the limit are set aside, because each still uses memory.
func (c *Consumer) setAside(d *Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.aside >= 10*c.cfg.Limit {
		return false
	}
	if c.count(d, room{}); !d.settled.Load() { // else its series has been lost, and nothing would end this
		c.aside, d.aside = c.aside+1, true
	}
	c.room.Raise()
	return true
}
