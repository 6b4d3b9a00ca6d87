package instance

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Claims keep two instances, or two goroutines, from doing the same work outside a transaction.
// A claim is renewed until it is released, so it ends a lease after its process has died.
type Claims struct {
	db    *Instance
	token int64
	lease time.Duration

	mu       sync.Mutex
	held     map[int64]bool // also those that are being taken or released
	renewing bool
}

// NewClaims returns claims that need no closing.
func (db *Instance) NewClaims(lease time.Duration) *Claims {
	return &Claims{db: db, token: rand.Int64(), lease: lease, held: map[int64]bool{}}
}

// Take reports for each id whether the caller now has its claim. If an id is listed twice, only the first can get it.
func (c *Claims) Take(ctx context.Context, ids ...int64) (got []bool, err error) {
	var free, taken sqldb.IDs
	got = make([]bool, len(ids))
	c.mu.Lock()
	for i, id := range ids {
		if !c.held[id] {
			c.held[id], got[i], free = true, true, append(free, id)
		}
	}
	c.mu.Unlock()
	if len(free) > 0 {
		err = c.db.Write(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			taken, err = tables.Claims.Take(ctx, s, free, c.token, c.lease)
			return err
		})
	}
	slices.Sort(taken)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, id := range ids {
		if _, ours := slices.BinarySearch(taken, id); got[i] && (!ours || err != nil) {
			got[i] = false
			delete(c.held, id)
		}
	}
	c.renewLater()
	return got, err
}

// Release tries once. A claim that stays in the database ends by itself, and this process can take it again at once.
func (c *Claims) Release(ctx context.Context, ids ...int64) {
	if len(ids) == 0 {
		return
	}
	err := c.db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error { return tables.Claims.Release(ctx, s, ids, c.token) })
	if err != nil {
		c.db.Trouble("release claims", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		delete(c.held, id)
	}
}

// renewLater needs the mutex.
func (c *Claims) renewLater() {
	if !c.renewing && len(c.held) > 0 {
		c.renewing = true
		time.AfterFunc(c.lease/4, c.renew)
	}
}

func (c *Claims) renew() {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.held))
	c.mu.Unlock()
	if len(ids) > 0 {
		renew := func(ctx context.Context, s sqldb.Querier) error {
			return tables.Claims.Renew(ctx, s, ids, c.token, c.lease)
		}
		if err := c.db.Write(context.Background(), renew); err != nil {
			c.db.Trouble("renew claims", err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewing = false
	c.renewLater()
}
