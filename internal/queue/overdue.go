package queue

import (
	"context"
	"log/slog"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const overdueText = "user code is still running after its timeout: it must return when its context ends"

// Within calls user code with a context that ends after timeout. Nothing can stop code that ignores its
// context. Its message keeps its lease and its key, so that no second run overlaps, but gives up its slot and its place in the prefetch.
func Within(ctx context.Context, timeout time.Duration, fn func(context.Context) error) error {
	d := From(ctx)
	return fault.Within(ctx, timeout, func(ctx context.Context) {
		if d == nil {
			slog.Error(overdueText, "timeout", timeout)
		} else if !d.overdue.Swap(true) {
			d.reportOverdue(ctx, timeout)
		}
	}, fn)
}

func (d *Delivery) reportOverdue(ctx context.Context, timeout time.Duration) {
	c := d.consumer
	c.overdueLog.Write(slog.String("queue", c.cfg.Queue), slog.String("id", envelope.Clip(d.Message.UUID, envelope.MaxID)), slog.Duration("timeout", timeout))
	if unlock := d.endSuspectRun.Load(); unlock != nil {
		(*unlock)()
	}
	if c.setAside(d) {
		d.freeSlotAndPermit()
	}

	if d.becomeHolder(ctx) != nil || d.settled.Load() {
		return
	}
	id := d.ID
	err := c.db.Persist(ctx, "note an overdue message", func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if !d.HasRow() {
			if id, err = tables.Queue.InsertOne(ctx, tx, tables.NewRow(c.cfg.Queue, d.Topic, d.arrived)); err != nil {
				return err
			}
		}
		return tables.Queue.MarkOverdue(ctx, tx, id, c.token, c.cfg.Lease)
	})
	if err == nil && !d.HasRow() {
		d.ID = id
		c.hold(d)
		d.answerTransport(done)
		stop := context.AfterFunc(d.handler.work, *d.cancel.Load()) // the transport no longer cancels it
		context.AfterFunc(d.own, func() { stop() })
	}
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
