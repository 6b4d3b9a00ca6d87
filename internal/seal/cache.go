package seal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/fault"
)

const (
	// refreshAfter is the age at which a key's next use fetches it again, in the background.
	refreshAfter = time.Minute
	// staleAfter is the age at which that use waits for the answer. The key has had no use, and may have been replaced long ago.
	staleAfter = 10 * time.Minute
	// patience is how long callers wait, counted from the start of a fetch. It is short, because they may have a transaction open.
	// The fetch goes on until fetchTimeout, and meanwhile callers do not wait. So a source that hangs holds up little.
	patience     = 2 * time.Second
	fetchTimeout = 15 * time.Second
	// shortPatience replaces patience for the time distrustFor after a slow failure. Otherwise each fetch of an outage would hold callers again.
	shortPatience = 50 * time.Millisecond
	distrustFor   = 15 * time.Second
)

var errSlow = errors.New("the source of the keys has not answered in time")

// cache keeps keys by name, and runs at most one fetch for each name. It forgets a name that has failed, so forged ids use no memory.
type cache struct {
	life  context.Context
	log   *slog.Logger
	warn  rate.Sometimes
	fetch func(ctx context.Context, name string) (*key, error)

	mu       sync.Mutex
	entries  map[string]*entry
	failedAt time.Time // when a fetch last failed slowly
}

type entry struct {
	key      *key // nil until the first fetch has succeeded
	err      error
	fetching bool
	// These describe the last fetch.
	asked, waitUntil time.Time
	done             chan struct{}
}

func newCache(life context.Context, log *slog.Logger, fetch func(context.Context, string) (*key, error)) *cache {
	return &cache{life: life, log: log, warn: rate.Sometimes{Interval: 30 * time.Second}, fetch: fetch, entries: map[string]*entry{}}
}

func (c *cache) get(ctx context.Context, name string) (*key, error) {
	now := time.Now()
	c.mu.Lock()
	e := c.entries[name]
	if e == nil {
		e = new(entry)
		c.entries[name] = e
	}
	if !e.fetching && now.Sub(e.asked) >= refreshAfter {
		e.waitUntil = now.Add(c.patienceFor(e))
		e.fetching, e.asked, e.done = true, now, make(chan struct{})
		go c.refresh(name, e)
	}
	seen := *e
	c.mu.Unlock()
	if seen.key != nil && (!seen.fetching || !now.Before(seen.waitUntil)) {
		return seen.key, nil
	}

	select {
	case <-seen.done:
	case <-time.After(time.Until(seen.waitUntil)):
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.key != nil {
		return e.key, nil
	}
	return nil, cmp.Or(e.err, ctx.Err(), errSlow)
}

// patienceFor says how long callers wait for the entry's next fetch. It needs the mutex.
func (c *cache) patienceFor(e *entry) time.Duration {
	switch {
	case time.Since(e.asked) < staleAfter:
		return 0
	case time.Since(c.failedAt) < distrustFor:
		return shortPatience
	}
	return patience
}

// refresh does not run under a caller's context, because other callers wait for the same answer.
func (c *cache) refresh(name string, e *entry) {
	ctx, cancel := context.WithTimeout(c.life, fetchTimeout)
	defer cancel()
	var fetched *key
	err := fault.Isolate(func() (err error) {
		fetched, err = c.fetch(ctx, name)
		return err
	})
	if unseen := c.keep(name, e, fetched, err); unseen && c.life.Err() == nil {
		c.warn.Do(func() {
			c.log.Warn("cannot fetch a key; if there is a copy in memory, it stays in use", "for", name, "error", err)
		})
	}
}

// keep ends a fetch. It reports whether that has failed with an error which no caller gets.
func (c *cache) keep(name string, e *entry, fetched *key, err error) (unseen bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.done)
	e.fetching = false
	unknown := errors.Is(err, ErrUnknownKey)
	switch {
	case err == nil:
		e.key, c.failedAt = fetched, time.Time{}
		return false
	case !unknown && time.Since(e.asked) > shortPatience:
		c.failedAt = time.Now()
	}
	if e.key != nil && !unknown {
		return true
	}
	e.key, e.err = nil, err
	delete(c.entries, name)
	return !unknown && time.Now().After(e.waitUntil)
}
