package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// closeGap is the first phase. A send that began before the subscription misses the handler, and is not in the history until its forwarder commits.
func (c Copier) closeGap(ctx context.Context) error {
	if c.Declare != nil {
		if err := c.Declare(ctx); err != nil {
			return fmt.Errorf("subscribe to the transport: %w", err)
		}
	}
	// Twice, because a lease can move once, from a key's holder to a follower that is being sent.
	for range 2 {
		if err := c.awaitSends(ctx); err != nil {
			return err
		}
	}
	return c.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		if b, err := tables.Backfills.TryLock(ctx, tx, c.Queue); err != nil || b == nil {
			return err
		}
		// Direct sends are recorded under this lock. So each is in the history now, or will see that it comes too late.
		if err := tables.Erasure.Lock(ctx, tx); err != nil {
			return err
		}
		return tables.Backfills.StartCopying(ctx, tx.Querier, c.Queue)
	})
}

// awaitSends returns when each send of the topic that is under way now, in any service, has reached the history or must be made again.
func (c Copier) awaitSends(ctx context.Context) error {
	var last int64
	err := c.DB.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		last, err = tables.Queue.LastID(ctx, s)
		return err
	})
	for after := int64(0); err == nil && after < last; {
		var leases map[int64]int64
		from := after
		err = c.DB.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			leases, after, err = tables.Queue.MaybeSending(ctx, s, c.Topic, from, last)
			return err
		})
		for pauses := timing.Backoff(); err == nil && len(leases) > 0; {
			if leases, err = c.stillSending(ctx, leases); err == nil && len(leases) > 0 {
				err = timing.Sleep(ctx, pauses.NextBackOff())
			}
		}
	}
	return err
}

// stillSending returns those of the rows that a forwarder may still have. On a broker it has their lease.
// On the SQL transport it has no lease, but a transaction that has locked them.
func (c Copier) stillSending(ctx context.Context, leases map[int64]int64) (left map[int64]int64, err error) {
	err = c.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		states, err := tables.Queue.TryLockLeases(ctx, tx, slices.Sorted(maps.Keys(leases)))
		if err != nil {
			return err
		}
		left = map[int64]int64{}
		expired := map[int64]sqldb.IDs{}
		for id, state := range states {
			sameLease := state.Token > 0 && state.Token == leases[id]
			if sameLease && state.Due {
				expired[state.Token] = append(expired[state.Token], id)
			} else if sameLease || state.Busy {
				left[id] = leases[id]
			}
		}
		// That service may be down for long. Without its lease, a forwarder that was only frozen must send the row again.
		for token, ids := range expired {
			if err := tables.Queue.Release(ctx, tx, ids, token); err != nil {
				return err
			}
		}
		return nil
	})
	return left, err
}
