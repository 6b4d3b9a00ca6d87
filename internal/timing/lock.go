package timing

import (
	"sync"
	"time"
)

// Broadcast wakes everyone who is waiting. The zero value works.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Raise closes. Call it before looking at what may change.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Raise never blocks.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Lock is a mutex for which callers wait only briefly. The zero value works.
type Lock struct {
	mu       sync.Mutex
	lockedAt time.Time // zero while it is free
	unlocked Broadcast
}

// TryLock gives up as soon as one owner has had the lock for longer than patience.
// It is safe to call unlock more than once.
func (l *Lock) TryLock(patience time.Duration) (unlock func(), ok bool) {
	for {
		l.mu.Lock()
		unlocked, lockedAt := l.unlocked.Next(), l.lockedAt
		if lockedAt.IsZero() {
			l.lockedAt = time.Now()
			l.mu.Unlock()
			return sync.OnceFunc(l.unlock), true
		}
		l.mu.Unlock()
		select {
		case <-unlocked:
		case <-time.After(patience - time.Since(lockedAt)):
			return nil, false
		}
	}
}

func (l *Lock) unlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lockedAt = time.Time{}
	l.unlocked.Raise()
}
