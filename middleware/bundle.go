package middleware

import (
	"context"
	"sync"
	"time"
)

// bundlePatience is how long one call keeps the next waiting. So a call that waits for a lock holds up only its own callers.
const bundlePatience = 100 * time.Millisecond

// A bundler lets callers share a database call. It runs one call at a time, for all the items that have arrived since the last one began. It never waits for more to arrive.
type bundler[Item, Result any] struct {
	limit int
	call  func([]Item) (Result, error)

	mu      sync.Mutex
	waiting []*bundle[Item, Result]
	busy    bool
}

type bundle[Item, Result any] struct {
	items  []Item
	done   chan struct{}
	result Result
	err    error
}

// newBundler returns one whose calls each take up to limit items.
func newBundler[Item, Result any](limit int, call func([]Item) (Result, error)) *bundler[Item, Result] {
	return &bundler[Item, Result]{limit: limit, call: call}
}

// Do returns the result of a call that began after Do did, and had item among its items.
func (c *bundler[Item, Result]) Do(ctx context.Context, item Item) (none Result, _ error) {
	b := c.add(item)
	select {
	case <-b.done:
		return b.result, b.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *bundler[Item, Result]) add(item Item) *bundle[Item, Result] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.waiting); n == 0 || len(c.waiting[n-1].items) == c.limit {
		c.waiting = append(c.waiting, &bundle[Item, Result]{done: make(chan struct{})})
	}
	b := c.waiting[len(c.waiting)-1]
	if b.items = append(b.items, item); !c.busy {
		c.busy = true
		go c.work()
	}
	return b
}

// work runs calls until none is waiting, or until one has taken so long that another goroutine has taken over.
func (c *bundler[Item, Result]) work() {
	for b := c.next(); b != nil; b = c.next() {
		takeOver := time.AfterFunc(bundlePatience, c.work)
		b.result, b.err = c.call(b.items)
		if close(b.done); !takeOver.Stop() {
			return
		}
	}
}

func (c *bundler[Item, Result]) next() (b *bundle[Item, Result]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy = len(c.waiting) > 0; c.busy {
		b, c.waiting[0], c.waiting = c.waiting[0], nil, c.waiting[1:]
	}
	return b
}
