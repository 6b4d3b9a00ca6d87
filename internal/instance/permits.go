package instance

import (
	"context"
	"slices"
	"sync"
)

// Permits divides a fixed number of database connections among handlers. A transaction cannot be interrupted to make room,
// so the pool keeps one permit back for each handler that has none, up to half of all permits.
// A free permit goes to the waiting handler that holds the fewest.
type Permits struct {
	mu         sync.Mutex
	size, free int
	held       map[string]int // by handler
	idle       int            // how many handlers hold no permit
	waiting    []*request     // oldest first
}

type request struct {
	handler string
	granted chan struct{}
}

// NewPermits returns a pool of size permits.
func NewPermits(size int) *Permits { return &Permits{size: size, free: size, held: map[string]int{}} }

// Expect keeps a permit back for a handler that has not asked for one yet.
func (p *Permits) Expect(handler string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(handler, 0)
}

// Acquire waits for a permit. Work that is rare passes "" as the handler, and nothing is kept back for it.
// It is safe to call release more than once.
func (p *Permits) Acquire(ctx context.Context, handler string) (release func(), err error) {
	r := &request{handler, make(chan struct{})}
	p.mu.Lock()
	p.add(handler, 0)
	p.waiting = append(p.waiting, r)
	p.grant()
	p.mu.Unlock()

	// A request that has left the waiting list was granted.
	release = sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.waiting, r); i >= 0 {
			p.waiting = slices.Delete(p.waiting, i, i+1)
			return
		}
		p.add(handler, -1)
		p.grant()
	})
	select {
	case <-r.granted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, ctx.Err()
	}
}

// OthersWait reports whether anyone but the handler is waiting for a permit.
func (p *Permits) OthersWait(handler string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.waiting, func(r *request) bool { return r.handler != handler })
}

func (p *Permits) add(handler string, permits int) {
	before, known := p.held[handler]
	p.held[handler], p.free = before+permits, p.free-permits
	if handler == "" {
		return
	}
	if known && before == 0 {
		p.idle--
	}
	if before+permits == 0 {
		p.idle++
	}
}

func (p *Permits) grant() {
	for p.free > 0 && len(p.waiting) > 0 {
		next := slices.MinFunc(p.waiting, func(a, b *request) int { return p.held[a.handler] - p.held[b.handler] })
		if p.held[next.handler] > 0 && p.free <= min(p.idle, p.size/2) {
			return
		}
		p.waiting = slices.DeleteFunc(p.waiting, func(r *request) bool { return r == next })
		p.add(next.handler, 1)
		close(next.granted)
	}
}
