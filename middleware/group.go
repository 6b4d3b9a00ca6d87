package middleware

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/defaults"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const maxGroup = 1000

// group lets messages that are waiting for a transaction share one. Whoever gets a slot runs the
// waiting messages, so nothing ever waits for a batch to fill. If a batch fails, each message runs again
// by itself, and only that run can use an attempt.
type group struct {
	*Inbox
	slots chan struct{}
	// A handler that commits its own transaction would commit its neighbours' records with it.
	// So sharing starts after one clean run, and ends for good if that is ever seen.
	proven, barred atomic.Bool

	mu      sync.Mutex
	waiting []*member
}

// errSingly is the outcome of a member that must run again by itself.
var errSingly = errors.New("the batch was not committed")

type member struct {
	ctx     context.Context
	record  tables.Record
	handle  func(context.Context) error
	taken   chan struct{}
	outcome chan error
}

// tell gives the member its outcome. Only the first one counts.
func (m *member) tell(outcome error) {
	select {
	case m.outcome <- outcome:
	default:
	}
}

func newGroup(in *Inbox) *group {
	return &group{Inbox: in, slots: make(chan struct{}, cmp.Or(in.cfg.Concurrency, defaults.Concurrency))}
}

func (g *group) once(ctx context.Context, record tables.Record, handle func(context.Context) error) (bool, error) {
	// A message that has failed before would only spoil another batch.
	if record.Attempts == "" {
		if err := g.share(&member{ctx, record, handle, make(chan struct{}), make(chan error, 1)}); !errors.Is(err, errSingly) {
			return false, err
		}
	}
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return false, Outage(ctx.Err())
	}
	freeSlot := sync.OnceFunc(func() { <-g.slots })
	defer freeSlot()
	duplicate, err := g.within(ctx, record, handle, func(context.Context) { freeSlot() })
	if err == nil && !duplicate {
		g.proven.Store(true)
	}
	if errors.Is(err, sqldb.ErrEnded) {
		g.barred.Store(true)
	}
	return duplicate, err
}

// share returns nil if m was committed in a batch.
func (g *group) share(m *member) error {
	g.mu.Lock()
	g.waiting = append(g.waiting, m)
	g.mu.Unlock()
	select {
	case g.slots <- struct{}{}:
		b := &batch{group: g, members: g.take(m), freeSlot: sync.OnceFunc(func() { <-g.slots })}
		if len(b.members) < 2 {
			b.letGo(nil)
		} else {
			go b.run() // not on this goroutine, or a neighbour that hangs would hold this message too
		}
	case <-m.taken:
	}
	return <-m.outcome
}

// take removes the leader and those who have waited longest, or nobody if the leader is in a batch already.
func (g *group) take(leader *member) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, leader)
	if i < 0 {
		return nil
	}
	g.waiting = slices.Delete(g.waiting, i, i+1)
	n := min(len(g.waiting), g.cfg.GroupCommit-1)
	if !g.proven.Load() || g.barred.Load() {
		n = 0
	}
	taken := append([]*member{leader}, g.waiting[:n]...)
	g.waiting = slices.Delete(g.waiting, 0, n)
	for _, m := range taken {
		close(m.taken)
	}
	return taken
}
