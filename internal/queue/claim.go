package queue

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// maxWindow bounds how many rows one claim parks.
const maxWindow = 4000

// claim leases due rows in one short transaction. A stop does not interrupt it. If it did, the commit
// could succeed unseen, and its rows would wait until their lease ends.
func (c *Consumer) claim(room room) ([]*Delivery, error) {
	var (
		taken        []*Delivery
		parked       int
		more, capped bool
		look         = room.rows + c.window
	)
	err := c.db.Tx(c.ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		candidates, err := c.candidates(ctx, tx, look)
		if err != nil {
			return err
		}
		more = len(candidates) == look
		candidates = slices.DeleteFunc(candidates, c.holds) // this consumer has them already, and is late in renewing their leases
		if c.cfg.Ordered {
			if candidates, parked, err = keepHolders(ctx, tx, c.cfg.Queue, candidates); err != nil {
				return err
			}
		}
		taken = fit(candidates, room)
		if capped = len(taken) < len(candidates); len(taken) == 0 {
			return nil
		}
		if err := load(ctx, tx, taken); err != nil {
			return err
		}
		if expired := slices.DeleteFunc(slices.Clone(taken), func(d *Delivery) bool { return !d.expired }); len(expired) > 0 {
			if err := tables.Queue.CountExpiry(ctx, tx, idsOf(expired)); err != nil {
				return err
			}
		}
		return tables.Queue.Lease(ctx, tx, idsOf(taken), c.token, c.cfg.Lease)
	})
	if err != nil {
		return nil, err
	}

	// If rows had to be parked, look at more rows next time, so that a long lane takes few claims.
	if c.window = 0; more && !capped && len(taken) < room.rows {
		c.window = min(maxWindow, 2*(look-len(taken)))
	}
	if capped || more && len(taken)+parked > 0 {
		c.wake()
	}

	c.hold(taken...)
	return taken, nil
}

// hold starts to keep the leases of rows alive.
func (c *Consumer) hold(deliveries ...*Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range deliveries {
		d.claimed = time.Now()
		d.lease, d.lose = context.WithCancel(context.Background())
		d.hasRow.Store(true)
		if c.held[d.ID] = d; !d.aside {
			c.rows, c.bytes, d.counted = c.rows+1, c.bytes+d.size, true
		}
	}
}

func (c *Consumer) holds(d *Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[d.ID] != nil
}

// candidates locks due rows, and reads only what choosing among them needs.
func (c *Consumer) candidates(ctx context.Context, tx *sqldb.Tx, limit int) ([]*Delivery, error) {
	rows, err := tables.Queue.LockDue(ctx, tx, c.cfg.Queue, limit)
	found := make([]*Delivery, len(rows))
	for i, row := range rows {
		d := &Delivery{
			consumer: c, ID: row.ID, First: row.First, Now: row.Now, Waited: row.Now.Sub(row.ReadyAt),
			size: row.Size, expired: row.Expired, crashes: row.Crashes, suspect: isSuspect(row),
		}
		if found[i] = d; c.cfg.Ordered {
			d.lane = row.Lane
		}
	}
	return found, err
}

// fit takes rows while there is room. The last one may exceed the bound in bytes, or a large row would never be taken.
func fit(candidates []*Delivery, room room) []*Delivery {
	n := 0
	for ; n < min(len(candidates), room.rows) && room.bytes > 0; n++ {
		room.bytes -= candidates[n].size
	}
	return candidates[:n]
}

func load(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error {
	content, err := tables.Queue.Load(ctx, tx.Querier, idsOf(deliveries))
	for _, d := range deliveries {
		d.Content = content[d.ID]
	}
	return err
}
