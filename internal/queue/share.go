package queue

import (
	"context"
	"maps"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file writes an instance's share of the [Limits], renews it, and gives it back.

// atOnce is how many messages the instance can be running. An overdue one has given up its slot.
func (c *Consumer) atOnce() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cfg.Concurrency + c.aside
}

// needed returns the share that the instance should have. It needs the mutex.
func (l *limits) needed(atOnce int) map[int64]int {
	need := maps.Clone(l.running)
	for scope, held := range l.held {
		need[scope] = max(need[scope], min(held, atOnce))
	}
	if l.peak > 0 {
		need[tables.WholeHandler] = max(need[tables.WholeHandler], min(l.peak, atOnce))
	}
	return need
}

// writeShare stores what the instance needs, as far as the others leave it. The caller has locked the shares.
func (a *allowance) writeShare(ctx context.Context, tx *sqldb.Tx, shares tables.Shares) error {
	if a.Running+a.TenantRunning == 0 {
		return nil
	}
	lease := a.c.cfg.Lease
	a.mu.Lock()
	share := a.needed(a.atOnce)
	for scope, n := range share {
		limit := a.TenantRunning
		if scope == tables.WholeHandler {
			limit = a.Running
		}
		share[scope] = max(0, min(n, limit-a.others[scope]))
	}
	// The share counts at once, because no peer can take it while the lock is held. It ends here a little before it ends for them.
	a.share, a.validUntil = share, a.c.db.Local().Add(lease-lease/8)
	a.mu.Unlock()
	tx.OnEnd(func(committed bool) {
		if a.holding.Raise(); !committed {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.validUntil = time.Time{}
		}
	})
	if len(share) > 0 {
		shares[a.c.token] = tables.Share{EndsAt: a.now + lease.Microseconds(), Running: share}
	}
	return tables.Gates.SetShares(ctx, tx, a.c.cfg.Queue, shares)
}

// keep trims and renews the share until ctx ends.
func (l *limits) keep(ctx context.Context) {
	for l != nil && l.holding.Wait(ctx) == nil {
		for held := true; held; {
			held = timing.Sleep(ctx, min(trimGap, l.c.cfg.Lease/4)) == nil && l.trim(ctx)
		}
	}
}

// trim reports whether the instance still had a share.
func (l *limits) trim(ctx context.Context) bool {
	atOnce := l.c.atOnce()
	l.mu.Lock()
	had := len(l.share) > 0
	stale := had && l.validUntil.Sub(l.c.db.Local()) < 5*l.c.cfg.Lease/8 || !maps.Equal(l.share, l.needed(atOnce))
	l.peak = l.held[tables.WholeHandler]
	l.mu.Unlock()
	if !stale {
		return had
	}
	err := l.c.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		shares, now, err := tables.Gates.LockShares(ctx, tx, l.c.cfg.Queue)
		if err != nil {
			return err
		}
		return l.allowance(shares, now).writeShare(ctx, tx, shares)
	})
	if err != nil && ctx.Err() == nil {
		l.c.db.Trouble("renew the share of a limit", err)
	}
	return true
}

// close gives back all of the share but what is still running. If the database is away, its lease runs out.
func (l *limits) close(ctx context.Context) {
	if l == nil {
		return
	}
	l.mu.Lock()
	l.stopAlarm()
	l.held, l.peak = map[int64]int{}, 0
	l.mu.Unlock()
	l.trim(ctx)
}
