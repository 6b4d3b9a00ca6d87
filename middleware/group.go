package middleware

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const maxGroup = 1000

// group lets messages that are waiting for a transaction share one. Whoever gets a slot runs the
// waiting messages, so nothing ever waits for a batch to fill. If a batch fails, each message runs again
// by itself, and only that run can use an attempt.
//
// Several messages of one key can be waiting. One of them runs only when the earlier ones are done, or after them in the same batch.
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
	row     *queue.Delivery // nil for a message from some other subscriber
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
	return &group{Inbox: in, slots: make(chan struct{}, cmp.Or(in.cfg.Concurrency, queue.DefaultConcurrency))}
}

func (g *group) once(ctx context.Context, record tables.Record, handle func(context.Context) error) (bool, error) {
	// A message that has failed before would only spoil another batch.
	if record.Attempts == "" {
		if err := g.share(&member{ctx, queue.From(ctx), record, handle, make(chan struct{}), make(chan error, 1)}); !errors.Is(err, errSingly) {
			return false, err
		}
	}
	if err := awaitTurn(ctx); err != nil {
		return false, err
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

// awaitTurn returns when the earlier messages of the key are done. If one of them fails, ctx ends.
func awaitTurn(ctx context.Context) error {
	if row := queue.From(ctx); !hasTurn(row) {
		select {
		case <-row.Turn():
		case <-ctx.Done():
			return Outage(ctx.Err())
		}
	}
	return nil
}

func hasTurn(row *queue.Delivery) bool {
	select {
	case <-row.Turn():
		return true
	default:
		return false
	}
}

// share returns nil if m was committed in a batch.
func (g *group) share(m *member) error {
	g.mu.Lock()
	g.waiting = append(g.waiting, m)
	g.mu.Unlock()
	select {
	case <-m.row.Turn():
		g.lead(m)
	case <-m.ctx.Done():
		if g.leave(m) {
			return errSingly
		}
	case <-m.taken:
	}
	return <-m.outcome
}

// lead starts a batch with m once a slot is free, unless another batch takes m first.
func (g *group) lead(m *member) {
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
}

// leave reports whether m was still waiting.
func (g *group) leave(m *member) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.remove(m)
}

// remove is [group.leave] for a caller that has the mutex.
func (g *group) remove(m *member) bool {
	i := slices.Index(g.waiting, m)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

// take removes the leader and those who have waited longest, or nobody if the leader is in a batch already.
func (g *group) take(leader *member) []*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.remove(leader) {
		return nil
	}
	size := g.cfg.GroupCommit
	if !g.proven.Load() || g.barred.Load() {
		size = 1
	}
	// The messages of a key may have arrived in any order.
	slices.SortStableFunc(g.waiting, func(a, b *member) int { return a.row.Place() - b.row.Place() })
	taken := []*member{leader}
	g.waiting = slices.DeleteFunc(g.waiting, func(m *member) bool {
		joins := len(taken) < size && (hasTurn(m.row) || slices.ContainsFunc(taken, func(earlier *member) bool { return m.row.Follows(earlier.row) }))
		if joins {
			taken = append(taken, m)
		}
		return joins
	})
	for _, m := range taken {
		close(m.taken)
	}
	return taken
}
