package seal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
)

const (
	// refreshAfter is the age at which a key's next use fetches it again, in the background.
	refreshAfter = time.Minute
	// patience is how long callers wait, counted from the start of a fetch. It is short, because they may have a transaction open.
	// The fetch goes on until fetchTimeout, and meanwhile callers fail at once. So a source that hangs holds up little.
	patience     = 2 * time.Second
	fetchTimeout = 15 * time.Second
)

var errSlow = fmt.Errorf("the source of the keys has not answered in %s", patience)

// cache keeps keys by name, and runs at most one fetch for each name. It forgets a name that has failed, so forged ids use no memory.
type cache struct {
	life  context.Context
	log   *slog.Logger
	fetch func(ctx context.Context, name string) (*key, error)

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	key      *key // nil until the first fetch has succeeded
	err      error
	asked    time.Time // when the last fetch began
	fetching bool
	first    chan struct{} // closed when the first fetch has ended
}

func newCache(life context.Context, log *slog.Logger, fetch func(context.Context, string) (*key, error)) *cache {
	return &cache{life: life, log: log, fetch: fetch, entries: map[string]*entry{}}
}

func (c *cache) get(ctx context.Context, name string) (*key, error) {
	c.mu.Lock()
	e := c.entries[name]
	if e == nil {
		e = &entry{first: make(chan struct{})}
		c.entries[name] = e
	}
	if !e.fetching && time.Since(e.asked) >= refreshAfter {
		e.fetching, e.asked = true, time.Now()
		go c.refresh(name, e)
	}
	known, asked := e.key, e.asked
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}

	select {
	case <-e.first:
		c.mu.Lock()
		defer c.mu.Unlock()
		return e.key, e.err
	case <-time.After(patience - time.Since(asked)):
		return nil, errSlow
	case <-ctx.Done():
		return nil, ctx.Err()
	}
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

	c.mu.Lock()
	defer c.mu.Unlock()
	if e.fetching = false; e.key == nil {
		e.err = err
		defer close(e.first)
	}
	switch {
	case err == nil:
		e.key = fetched
	case e.key == nil || errors.Is(err, ErrUnknownKey):
		delete(c.entries, name)
	case c.life.Err() == nil:
		c.log.Warn("cannot fetch a key again; the copy in memory stays in use", "key", e.key.id, "error", err)
	}
}
