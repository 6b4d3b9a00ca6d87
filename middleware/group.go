package middleware

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const maxGroup = 1000

// group lets messages that are waiting for a transaction share one. A free slot goes to the
// waiting messages at once, so nothing ever waits for a batch to fill. If a batch fails, each message runs again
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
	waiting []*member // by their place in a series, and then oldest first
}

// These outcomes tell a member to run by itself.
var (
	errSingly  = errors.New("the batch was not committed")
	errOwnSlot = errors.New("no other message was waiting for the slot")
)

type member struct {
	ctx     context.Context
	row     *queue.Delivery // nil for a message from some other subscriber
	record  tables.Record
	handle  func(context.Context) error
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
	outcome := errSingly
	if record.Attempts == "" { // a message that has failed before would only spoil another batch
		outcome = g.share(&member{ctx, queue.From(ctx), record, handle, make(chan error, 1)})
	}
	if errors.Is(outcome, errSingly) {
		if err := awaitTurn(ctx); err != nil {
			return false, err
		}
		select {
		case g.slots <- struct{}{}:
		case <-ctx.Done():
			return false, Outage(ctx.Err())
		}
	} else if !errors.Is(outcome, errOwnSlot) {
		return false, outcome
	}
	freeSlot := sync.OnceFunc(g.freeSlot)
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
	behind := sort.Search(len(g.waiting), func(i int) bool { return g.waiting[i].row.Place() > m.row.Place() })
	g.waiting = slices.Insert(g.waiting, behind, m)
	g.mu.Unlock()

	select {
	case outcome := <-m.outcome:
		return outcome
	case <-m.row.Turn():
		g.dispatch()
	case <-m.ctx.Done():
		if g.leave(m) {
			return errSingly
		}
	}
	return <-m.outcome
}

// leave reports whether m was still waiting.
func (g *group) leave(m *member) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting, m)
	if i >= 0 {
		g.waiting = slices.Delete(g.waiting, i, i+1)
	}
	return i >= 0
}

func (g *group) freeSlot() {
	<-g.slots
	g.dispatch()
}

// dispatch gives each free slot to the members that may run.
func (g *group) dispatch() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for {
		select {
		case g.slots <- struct{}{}:
		default:
			return
		}
		switch taken := g.take(); len(taken) {
		case 0:
			<-g.slots
			return
		case 1:
			taken[0].tell(errOwnSlot)
		default:
			go (&batch{group: g, members: taken, freeSlot: sync.OnceFunc(g.freeSlot)}).run()
		}
	}
}

// take removes the members of one batch. It needs the mutex.
func (g *group) take() (taken []*member) {
	size := g.cfg.GroupCommit
	if !g.proven.Load() || g.barred.Load() {
		size = 1
	}
	g.waiting = slices.DeleteFunc(g.waiting, func(m *member) bool {
		joins := len(taken) < size && (hasTurn(m.row) || slices.ContainsFunc(taken, func(earlier *member) bool { return m.row.Follows(earlier.row) }))
		if joins {
			taken = append(taken, m)
		}
		return joins
	})
	return taken
}
