package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// A lane is the rows of one key. Its holder is the one row that may be leased, and it stays the holder
// through retries and poison. Leasing only the lowest id would be wrong, because a lower id can commit later.
//
// A claim parks the other rows of the lane that it meets, so that no later claim meets them again.
// It does so only while it has locked the lane's holder. Whoever removes the holder unparks the next row.

// lanes is what a claim has found out about the lanes of its candidates.
type lanes struct {
	// waiting are the candidates that are not holders, by id.
	waiting map[int64]*Delivery
	// crowded says which lanes may have more rows than their holder.
	crowded map[int64]bool
	// fresh are the holders that this claim has named, by lane.
	fresh map[int64]int64
}

// keepHolders returns the candidates that may run now.
func keepHolders(ctx context.Context, tx *sqldb.Tx, queue string, candidates []*Delivery) (mayRun []*Delivery, l lanes, err error) {
	ids := lanesOf(candidates)
	if len(ids) == 0 {
		return candidates, l, nil
	}
	// A row of each lane is locked here. So a lane that has no holder now cannot gain one
	// and lose it again before the insert below. See also [lanes.withoutFresh].
	holders, fresh, err := tables.Holders.Read(ctx, tx, ids)
	if err != nil {
		return nil, l, err
	}
	if err := tables.Holders.Insert(ctx, tx, queue, fresh); err != nil {
		return nil, l, err
	}

	l = lanes{waiting: map[int64]*Delivery{}, crowded: map[int64]bool{}, fresh: fresh}
	for lane := range holders { // only a lane that has a holder can have parked rows
		l.crowded[lane] = true
	}
	maps.Copy(holders, fresh)
	for _, d := range candidates {
		if d.lane == 0 || holders[d.lane] == d.ID {
			mayRun = append(mayRun, d)
		} else {
			l.waiting[d.ID], l.crowded[d.lane] = d, true
		}
	}
	return mayRun, l, nil
}

// withoutFresh leaves the lanes whose holder is not committed yet to the next claim. A move must not remove such a row:
// a peer that still sees the row, and no holder, would make it the holder after it has gone. Then its lane would wait for ever.
func (l lanes) withoutFresh(holders []*Delivery) []*Delivery {
	isFresh := func(d *Delivery) bool { return l.fresh[d.lane] != 0 }
	maps.DeleteFunc(l.waiting, func(_ int64, d *Delivery) bool { return isFresh(d) })
	return slices.DeleteFunc(holders, isFresh)
}

// forget is for rows that have left the queue.
func (l lanes) forget(gone []*Delivery) {
	for _, d := range gone {
		delete(l.waiting, d.ID)
	}
}

// park parks the rows that must wait, and counts them. It leaves a row due if its lane's holder is changing at this moment.
func (l lanes) park(ctx context.Context, tx *sqldb.Tx) (int, error) {
	waiting := slices.Collect(maps.Values(l.waiting))
	if len(waiting) == 0 {
		return 0, nil
	}
	locked, err := tables.Holders.TryLock(ctx, tx, lanesOf(waiting))
	if err != nil {
		return 0, err
	}
	var ids sqldb.IDs
	for _, d := range waiting {
		if holder, ok := locked[d.lane]; ok && holder != d.ID {
			ids = append(ids, d.ID)
		}
	}
	if len(ids) == 0 {
		return 0, nil
	}
	return len(ids), tables.Queue.Park(ctx, tx, ids)
}

// passOn is [passOn] for the lanes of rows that the consumer has removed. The next rows were due at about the same time.
func (c *Consumer) passOn(ctx context.Context, tx *sqldb.Tx, gone []*Delivery) error {
	keyed := slices.DeleteFunc(slices.Clone(gone), func(d *Delivery) bool { return d.lane == 0 })
	tx.OnEnd(func(bool) { c.rewind(keyed) })
	return passOn(ctx, tx, c.cfg.Queue, lanesOf(keyed), c.oldSnapshot.Load())
}

// passOn makes the next row of each lane its holder, after the last one has left the queue.
func passOn(ctx context.Context, tx *sqldb.Tx, queue string, lanes sqldb.IDs, oldSnapshot bool) error {
	if len(lanes) == 0 {
		return nil
	}
	free := tables.Holders.Delete
	if oldSnapshot {
		free = tables.Holders.Vacate
	}
	// The delete waits for any claim that is parking rows, so the next statement sees what that parked.
	if err := free(ctx, tx, lanes); err != nil {
		return err
	}
	next, parked, err := tables.Queue.FirstOfLanes(ctx, tx, lanes)
	if err != nil || len(next) == 0 {
		return err
	}
	if err := tables.Holders.Insert(ctx, tx, queue, next); err != nil {
		return err
	}
	if tx.Wake(queue); len(parked) == 0 { // a claim may have locked any other row, and be waiting for these holders
		return nil
	}
	return tables.Queue.Unpark(ctx, tx, parked)
}

// HeldKey is a key whose holder is a poison entry. Lane is 0 if the entry holds no key.
type HeldKey struct {
	Queue       string
	Lane, Entry int64
}

// Resume queues row as the key's holder, or last in its lane if the entry holds no key.
func (k HeldKey) Resume(ctx context.Context, tx *sqldb.Tx, row tables.Row) error {
	row.Lane = cmp.Or(k.Lane, row.Lane) // the key may have been lost with damaged metadata
	id, err := tables.Queue.InsertOne(ctx, tx, row)
	tx.Wake(row.Queue)
	if err != nil || k.Lane == 0 {
		return err
	}
	return tables.Holders.GiveToRow(ctx, tx, k.Lane, k.Entry, id)
}

// Release lets the key's next message run.
func (k HeldKey) Release(ctx context.Context, tx *sqldb.Tx) error {
	if k.Lane == 0 {
		return nil
	}
	if holds, err := tables.Holders.LockForEntry(ctx, tx, k.Lane, k.Entry); err != nil || !holds {
		return err
	}
	return passOn(ctx, tx, k.Queue, sqldb.IDs{k.Lane}, false)
}

// endOrder frees every row of a queue that will no longer be consumed in order. Its consumers must have stopped.
func endOrder(ctx context.Context, tx *sqldb.Tx, queue string) error {
	if err := tables.Holders.DeleteAll(ctx, tx, queue); err != nil {
		return err
	}
	return tables.Queue.UnparkAll(ctx, tx, queue)
}

func lanesOf(deliveries []*Delivery) sqldb.IDs {
	var lanes sqldb.IDs
	for _, d := range deliveries {
		if d.lane != 0 {
			lanes = append(lanes, d.lane)
		}
	}
	slices.Sort(lanes)
	return slices.Compact(lanes)
}
