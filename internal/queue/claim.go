package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// maxWindow bounds how many rows one claim parks.
const maxWindow = 4000

// claimed is the result of one claim.
type claimed struct {
	leased        []*Delivery
	moved, parked int
	// more says that further rows may be due, and capped that some could have been taken and did not fit.
	more, capped bool
	// deferred says that rows were left for the next claim on purpose.
	deferred bool
}

// claim leases due rows in one short transaction. A stop does not interrupt it. If it did, the commit
// could succeed unseen, and its rows would wait until their lease ends.
func (c *Consumer) claim(room room) ([]*Delivery, error) {
	c.snapshotCheck.Do(c.checkForOldSnapshot)
	var got claimed
	look := room.rows + c.window
	try := func(move bool) error {
		return c.db.Tx(c.ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
			got, err = c.claimIn(ctx, tx, room, look, move)
			return err
		})
	}
	err := try(c.cfg.Move != nil)
	if errors.Is(err, errMove) { // a leased row can be put off, with a reason for the operator
		err = try(false)
	}
	if err != nil {
		return nil, err
	}

	// If rows had to be parked, look at more rows next time, so that a long lane takes few claims.
	taken := len(got.leased) + got.moved
	if c.window = 0; got.more && !got.capped && !got.deferred && taken < room.rows {
		c.window = min(maxWindow, 2*(look-taken))
	} else if c.tenants.inUse() && !got.capped && taken < room.rows {
		c.window = min(maxWindow, 2*got.parked)
	}
	if got.capped || got.deferred || got.more && taken+got.parked > 0 {
		c.wake()
	}

	for _, d := range got.leased {
		if len(d.followers) > 0 {
			c.beginSeries(d)
		}
	}
	c.hold(got.leased...)
	return got.leased, nil
}

func (c *Consumer) claimIn(ctx context.Context, tx *sqldb.Tx, space room, look int, move bool) (got claimed, err error) {
	free, err := c.limits.preview(ctx, tx)
	if err != nil || free.whole() == 0 {
		return got, err
	}
	extra := look - space.rows
	space.rows = min(space.rows, free.whole())
	var rows []tables.DueRow
	if look = space.rows + extra; c.tenants.inUse() {
		rows, got.deferred, err = c.tenants.lock(ctx, tx, look, extra, free)
	} else {
		rows, got.deferred, err = c.lockDue(ctx, tx, look, move)
	}
	if err != nil {
		return got, err
	}
	if got.more = len(rows) == look; free != nil && !got.more && !c.tenants.backlog.Load() {
		c.limits.reached.Store(false)
	}
	locked := len(rows)
	if rows, err = tables.Queue.EndWindows(ctx, tx, c.cfg.Queue, rows); err != nil {
		return got, err
	}
	found := slices.DeleteFunc(c.candidates(rows), c.holds) // this consumer has them already, and is late in renewing their leases
	candidates, err := c.tenants.lineUp(ctx, tx, found)
	if err != nil {
		return got, err
	}
	got.parked = len(found) - len(candidates)
	got.deferred = got.deferred || len(candidates) < len(found) || len(rows) < locked
	candidates, lanes, err := keepHolders(ctx, tx, c.cfg.Queue, candidates)
	if err != nil {
		return got, err
	}
	if move && len(lanes.fresh) > 0 {
		got.deferred, candidates = true, lanes.withoutFresh(candidates)
	}
	taken, left := fit(candidates, space)
	got.capped = len(taken) < len(candidates)

	switch {
	case move:
		err = lanes.addFollowers(ctx, tx, taken, space.rows, left)
	case c.cfg.Series: // half the bytes stay free for other keys
		err = lanes.addFollowers(ctx, tx, taken, c.length.get(), room{maxClaim - len(taken), left.bytes / 2})
	}
	if err == nil && c.limits != nil {
		taken, err = c.admit(ctx, tx, taken)
	}
	if err == nil {
		err = load(ctx, tx, withFollowers(taken))
	}
	if err == nil && move {
		var moved []*Delivery
		moved, taken, err = c.move(ctx, tx, taken)
		got.moved = len(moved)
		lanes.forget(moved)
	}
	if err == nil {
		err = c.lease(ctx, tx, taken)
	}
	if err != nil {
		return got, err
	}
	parked, err := lanes.park(ctx, tx) // last, so that a claim never waits while it has locked the holders of other consumers
	got.leased, got.parked = taken, got.parked+parked
	return got, err
}

// admit returns the holders that the limits allow, each with the followers that they allow. All holders come before any follower.
func (c *Consumer) admit(ctx context.Context, tx *sqldb.Tx, holders []*Delivery) ([]*Delivery, error) {
	wanted := slices.Clone(holders)
	for _, holder := range holders {
		wanted = append(wanted, holder.followers...)
	}
	for _, d := range wanted {
		if d.tenant == 0 {
			d.tenant = c.limits.noTenant
		}
	}
	if all, err := c.limits.admit(ctx, tx, wanted); all || err != nil {
		return holders, err
	}
	return slices.DeleteFunc(holders, func(holder *Delivery) bool {
		series := append([]*Delivery{holder}, holder.followers...)
		refused := slices.IndexFunc(series, func(d *Delivery) bool { return !d.admitted.Load() })
		if refused >= 0 {
			c.limits.release(series[refused:]...)
			holder.followers = holder.followers[:max(0, refused-1)]
		}
		return refused == 0
	}), nil
}

func (c *Consumer) lease(ctx context.Context, tx *sqldb.Tx, taken []*Delivery) error {
	if len(taken) == 0 {
		return nil
	}
	if err := c.countExpiries(ctx, tx, taken); err != nil {
		return err
	}
	if c.cfg.Log != nil {
		return c.leaseNumbered(ctx, tx, taken)
	}
	return tables.Queue.Lease(ctx, tx, idsOf(taken), c.token, c.cfg.Lease)
}

// hold starts to keep the leases of rows alive.
func (c *Consumer) hold(deliveries ...*Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range deliveries {
		d.claimed = time.Now()
		d.hasRow.Store(true)
		if c.held[d.ID] = d; !d.aside {
			c.count(d, room{1, d.size})
		}
	}
}

func (c *Consumer) holds(d *Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[d.ID] != nil
}

// lockDue locks the oldest rows that are due. If those have filled a claim, each other topic gets a claim before they do again.
// It reports whether it has searched only a part of the queue.
func (c *Consumer) lockDue(ctx context.Context, tx *sqldb.Tx, limit int, move bool) (rows []tables.DueRow, leftOut bool, err error) {
	// A search that returns nothing may still have locked a row that a peer has just changed. [tables.Holders.Vacate] allows no lock before the holders.
	onlyOnce := move && c.oldSnapshot.Load()
	for len(c.turns.round) > 0 {
		if rows, err = c.turns.lockNext(ctx, tx, c.cfg.Queue, limit); err != nil || len(rows) > 0 || onlyOnce {
			return rows, true, err
		}
	}
	if rows, leftOut, err = c.lockOldest(ctx, tx, &c.bookmark, false, limit); c.cfg.Turns && len(rows) == limit {
		c.turns.beginRound(tables.OtherTurns(c.cfg.Queue, rows[0].Turn), rows[0].ID-turnReach, c.oldSnapshot.Load())
	}
	return rows, leftOut, err
}

// lockOldest searches the tenants' lines, or the other rows, from a bookmark.
func (c *Consumer) lockOldest(ctx context.Context, tx *sqldb.Tx, from *bookmark, lined bool, limit int) (rows []tables.DueRow, leftOut bool, err error) {
	s := from.beginClaim(c.db.Time())
	s.Lined = lined
	if rows, err = tables.Queue.LockDue(ctx, tx, c.cfg.Queue, s.DueTimes, limit); err != nil {
		from.fail(s)
		return nil, false, err
	}
	first := tables.NothingDue
	if len(rows) > 0 {
		first = rows[0].Due
	}
	return rows, from.endClaim(s, first, len(rows) == limit), nil
}

func (c *Consumer) candidates(rows []tables.DueRow) []*Delivery {
	found := make([]*Delivery, len(rows))
	for i, row := range rows {
		d := &Delivery{
			consumer: c, ID: row.ID, First: row.First, Now: row.Now, Waited: row.Now.Sub(row.ReadyAt),
			tenant: row.Tenant, lined: row.Lined, size: row.Size, expired: row.Expired, expiredBefore: row.Expiries > 0, crashes: row.Crashes, suspect: isSuspect(row),
		}
		if found[i] = d; c.cfg.Ordered {
			d.lane = row.Lane
		}
	}
	return found
}

// fit takes rows while there is room, and returns the room that is left. The last one may exceed the bound in bytes,
// or a large row would never be taken.
func fit(candidates []*Delivery, left room) ([]*Delivery, room) {
	n := 0
	for ; n < len(candidates) && left.rows > 0 && left.bytes > 0; n++ {
		left.rows, left.bytes = left.rows-1, left.bytes-candidates[n].size
	}
	return candidates[:n], left
}

func load(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) error {
	if len(deliveries) == 0 {
		return nil
	}
	content, err := tables.Queue.Load(ctx, tx.Querier, idsOf(deliveries))
	for _, d := range deliveries {
		d.Content = content[d.ID]
	}
	return err
}
