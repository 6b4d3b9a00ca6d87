package queue

import (
	"context"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Ack finishes the row soon, together with others.
func (d *Delivery) Ack() {
	if last := d.ack(); last != nil {
		d.consumer.finishSoon(last)
	}
}

// ack returns what is to be finished now that d is done. That is nothing while d's series goes on.
func (d *Delivery) ack() *Delivery {
	switch {
	case d.settled.Load():
		return nil
	case d.series != nil:
		return d.series.ack(d)
	}
	return d
}

func (c *Consumer) finishSoon(deliveries ...*Delivery) {
	c.mu.Lock()
	c.acked = append(c.acked, deliveries...)
	c.mu.Unlock()
	c.flush.Raise()
}

func (c *Consumer) takeAcked() []*Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	acked := c.acked
	c.acked = nil
	return acked
}

func (c *Consumer) flushAcks(ctx context.Context) func() {
	return func() {
		for c.flush.Wait(ctx) == nil {
			_ = c.finishNow(ctx, c.takeAcked())
		}
	}
}

// A change is one way to settle deliveries.
type change func(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error

func (apply change) to(deliveries []*Delivery) func(context.Context, *sqldb.Tx) error {
	return func(ctx context.Context, tx *sqldb.Tx) error { return apply(ctx, tx, deliveries) }
}

// unsettled drops what has been settled: its row may since have been claimed again under the same token.
func unsettled(deliveries []*Delivery) []*Delivery {
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *Delivery) bool { return d.settled.Load() })
}

// settle applies a change through any outage. A series ends at a row that is settled in this way.
func (c *Consumer) settle(ctx context.Context, deliveries []*Delivery, apply change) error {
	for _, d := range unsettled(deliveries) {
		if err := d.becomeHolder(ctx); err != nil {
			return err
		}
	}
	return c.persist(ctx, deliveries, apply)
}

func (c *Consumer) persist(ctx context.Context, deliveries []*Delivery, apply change) error {
	if deliveries = unsettled(deliveries); len(deliveries) == 0 {
		return nil
	}
	if err := c.db.Persist(ctx, "settle messages", apply.to(deliveries)); err != nil {
		return err
	}
	c.forget(withFollowers(deliveries)...)
	return nil
}

// Finish removes rows that are done, and passes their keys on. The rows of a series are removed with its last one.
func (c *Consumer) Finish(ctx context.Context, deliveries []*Delivery) error {
	var ready []*Delivery
	for _, d := range deliveries {
		if last := d.ack(); last != nil {
			ready = append(ready, last)
		}
	}
	return c.finishNow(ctx, ready)
}

func (c *Consumer) finishNow(ctx context.Context, ready []*Delivery) error {
	err := c.persist(ctx, ready, c.finish)
	if err != nil {
		c.finishSoon(ready...) // for Close
	}
	return err
}

func (c *Consumer) finish(ctx context.Context, tx *sqldb.Tx, ours []*Delivery) (err error) {
	if len(lanesOf(ours)) > 0 {
		if ours, err = c.lockOurs(ctx, tx, ours); err != nil {
			return err
		}
	}
	var followers []*Delivery
	for _, d := range ours {
		followers = append(followers, d.followers...)
	}
	if err := c.remove(ctx, tx, ours, followers); err != nil {
		return err
	}
	if err := c.passOn(ctx, tx, ours); err != nil {
		return err
	}
	return c.writeReceipts(ctx, tx, slices.Concat(ours, followers))
}

// remove deletes rows that are done. The caller must have locked each unleased row, or the holder that it follows.
func (c *Consumer) remove(ctx context.Context, tx *sqldb.Tx, leased, unleased []*Delivery) error {
	if err := c.removeWith(ctx, tx, leased, c.token); err != nil {
		return err
	}
	return c.removeWith(ctx, tx, unleased, tables.NeverLeased)
}

func (c *Consumer) removeWith(ctx context.Context, tx *sqldb.Tx, rows []*Delivery, token int64) error {
	ids := idsOf(rows)
	if len(ids) == 0 {
		return nil
	}
	if c.cfg.History != "" {
		largest := slices.MaxFunc(rows, func(a, b *Delivery) int { return a.size - b.size })
		if err := tables.History.CopyFromQueue(ctx, tx, c.cfg.History, ids, token, largest.size); err != nil {
			return err
		}
	}
	_, err := tables.Queue.DeleteLeased(ctx, tx, ids, token)
	return err
}

// Release gives rows back, to be claimed again in their old place.
func (c *Consumer) Release(ctx context.Context, deliveries ...*Delivery) error {
	defer c.wake()
	return c.settle(ctx, deliveries, c.release)
}

func (c *Consumer) release(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error {
	tx.OnEnd(func(bool) { c.rewind(deliveries) })
	return tables.Queue.Release(ctx, tx, idsOf(deliveries), c.token)
}

// Postpone puts rows off.
func (c *Consumer) Postpone(ctx context.Context, p tables.Postponement, deliveries ...*Delivery) error {
	defer c.db.Nudge(c.cfg.Queue)
	return c.settle(ctx, deliveries, func(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error {
		return tables.Queue.Postpone(ctx, tx, idsOf(deliveries), c.token, p)
	})
}

// MoveToPoison deletes the row and calls store in the same transaction. Store returns the id of a poison entry.
// With holdKey, that entry becomes the holder of the row's key, and store is told the lane.
func (d *Delivery) MoveToPoison(ctx context.Context, holdKey bool, store func(ctx context.Context, tx *sqldb.Tx, lane int64) (int64, error)) error {
	c := d.consumer
	return c.settle(ctx, []*Delivery{d}, func(ctx context.Context, tx *sqldb.Tx, only []*Delivery) error {
		if ours, err := tables.Queue.DeleteLeased(ctx, tx, idsOf(only), c.token); !ours {
			return err
		}
		if !holdKey || d.lane == 0 {
			if _, err := store(ctx, tx, 0); err != nil {
				return err
			}
			return c.passOn(ctx, tx, only)
		}
		entry, err := store(ctx, tx, d.lane)
		if err != nil {
			return err
		}
		return tables.Holders.GiveToEntry(ctx, tx, d.lane, entry)
	})
}
