package queue

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

func (c *Consumer) claimedBefore(t time.Time) []*Delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	var old []*Delivery
	for _, d := range c.held {
		if !d.claimed.After(t) {
			old = append(old, d)
		}
	}
	return old
}

// renew extends the leases of rows that are taking a while, and stops work on any that a peer took.
// Failing to renew stops nothing: on SQLite the work itself may hold the only write lock.
func (c *Consumer) renew() {
	slow := c.claimedBefore(time.Now().Add(-c.cfg.Lease / 4))
	if len(slow) == 0 {
		return
	}
	var kept []*Delivery
	err := c.db.Tx(c.ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if kept, err = c.lockOurs(ctx, tx, slow); err != nil {
			return err
		}
		return tables.Queue.Renew(ctx, tx, idsOf(kept), c.token, c.cfg.Lease)
	})
	if err != nil {
		if c.ctx.Err() == nil {
			c.db.Trouble("renew leases", err)
		}
		return
	}
	for _, d := range without(slow, kept) {
		d.lose()
	}
	_ = c.learnOfCancels(c.ctx, kept) // for those that have not begun to run; the next renewal asks again
}

// lockOurs locks and returns the deliveries whose lease is still this consumer's.
func (c *Consumer) lockOurs(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) ([]*Delivery, error) {
	ids, err := tables.Queue.LockLeased(ctx, tx, idsOf(deliveries), c.token)
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Clone(deliveries), func(d *Delivery) bool {
		_, ours := slices.BinarySearch(ids, d.ID)
		return !ours
	}), err
}

// without returns all, less those in some. Both must be in the same order.
func without(all, some []*Delivery) []*Delivery {
	return slices.DeleteFunc(slices.Clone(all), func(d *Delivery) bool {
		found := len(some) > 0 && some[0] == d
		if found {
			some = some[1:]
		}
		return found
	})
}
