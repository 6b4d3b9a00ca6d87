package queue

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file chooses the rows of a [series].

const (
	// maxSeries is small, because after a crash this many rows of a key run one by one.
	maxSeries   = 256
	firstSeries = 16
	// maxClaim bounds the holders and followers of one claim together, unless the holders alone are more.
	maxClaim = 1000
)

// seriesLength learns how many rows a series gets through, so that a slow or failing handler does not load rows in vain.
type seriesLength struct{ rows atomic.Int64 }

func (l *seriesLength) get() int { return int(l.rows.Load()) }

func (l *seriesLength) set(rows int) { l.rows.Store(int64(min(rows, maxSeries))) }

// used is called when a series has done that many rows.
func (l *seriesLength) used(rows int) {
	if rows >= l.get() {
		l.set(2 * rows)
	}
}

// cutAt is called when a series has ended after that many rows, although it had more.
func (l *seriesLength) cutAt(rows int) { l.set(rows + rows/4 + 2) }

// addFollowers gives each holder up to length-1 followers, within the room for them all.
// Only a holder that runs for the first time gets any: another has failed before, or may have killed a process.
func (l lanes) addFollowers(ctx context.Context, tx *sqldb.Tx, holders []*Delivery, length int, room room) error {
	holders = slices.DeleteFunc(slices.Clone(holders), func(d *Delivery) bool { return !d.First || !l.crowded[d.lane] })
	if len(holders) == 0 || room.rows < len(holders) || room.bytes <= 0 {
		return nil
	}
	followers, err := l.followers(ctx, tx, holders, min(length, 1+room.rows/len(holders)))
	for _, holder := range holders {
		for _, row := range followers[holder] {
			if row.Size > room.bytes {
				break
			}
			room.bytes -= row.Size
			d := &Delivery{consumer: holder.consumer, ID: row.ID, First: true, Now: holder.Now, Waited: holder.Now.Sub(row.ReadyAt), lane: holder.lane, tenant: row.Tenant, size: row.Size}
			d.hasRow.Store(true)
			holder.followers = append(holder.followers, d)
		}
	}
	return err
}

// followers returns the rows that may follow each holder, in a series of that length.
func (l lanes) followers(ctx context.Context, tx *sqldb.Tx, holders []*Delivery, length int) (map[*Delivery][]tables.LaneRow, error) {
	heads, err := tables.Queue.HeadsOfLanes(ctx, tx, lanesOf(holders), length)
	followers := map[*Delivery][]tables.LaneRow{}
	for _, holder := range holders {
		// The history lists what was finished together by id, so the ids of a series must rise.
		rows := heads[holder.lane]
		if len(rows) == 0 || rows[0].ID != holder.ID {
			continue
		}
		followers[holder] = l.while(rows[1:])
	}
	return followers, err
}

// while returns the rows up to the first that cannot follow. A due row that this claim has not locked may be locked by another.
func (l lanes) while(rows []tables.LaneRow) []tables.LaneRow {
	if i := slices.IndexFunc(rows, func(row tables.LaneRow) bool { return !row.Untouched || !row.Parked && l.waiting[row.ID] == nil }); i >= 0 {
		return rows[:i]
	}
	return rows
}

// countExpiries notes the leases that have run out. A holder's lease may have covered followers, and any of them may have
// killed the process. So the expiry counts for them too, which makes each run by itself.
func (c *Consumer) countExpiries(ctx context.Context, tx *sqldb.Tx, taken []*Delivery) error {
	var ids sqldb.IDs
	var leaders []*Delivery
	for _, d := range taken {
		if d.expired {
			ids = append(ids, d.ID)
		}
		if d.expired && !d.expiredBefore && c.cfg.Series {
			leaders = append(leaders, d)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	// The bound keeps this claim short. If the killer is further back, the next crash brings it nearer.
	each := min(maxSeries, 1+2*maxClaim/max(1, len(leaders)))
	heads, err := tables.Queue.HeadsOfLanes(ctx, tx, lanesOf(leaders), 2*each) // a row that has committed late may stand ahead by now
	if err != nil {
		return err
	}
	for _, holder := range leaders {
		after := slices.DeleteFunc(heads[holder.lane], func(row tables.LaneRow) bool { return row.ID <= holder.ID || !row.Untouched || !row.Parked })
		for _, row := range after[:min(len(after), each)] {
			ids = append(ids, row.ID)
		}
	}
	return tables.Queue.CountExpiry(ctx, tx, ids)
}

// withFollowers returns the deliveries, each with its followers after it.
func withFollowers(deliveries []*Delivery) []*Delivery {
	all := make([]*Delivery, 0, len(deliveries))
	for _, d := range deliveries {
		all = append(append(all, d), d.followers...)
	}
	return all
}
