package middleware

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const maxGroup = 1000

// group lets messages that are waiting for their run share one, and its transaction. A free slot goes to the waiting messages
// at once, unless they are for a batch handler and may wait for more. A batch that fails is cut in halves, again and again,
// and only the run of a single message can use an attempt.
//
// Several messages of one key can be waiting. One of them runs only when the earlier ones are done, or after them in the same batch.
type group struct {
	*Inbox

	// A handler that commits its own transaction would commit its neighbours' records with it.
	// So sharing starts after one clean run, and ends for good if that is ever seen.
	proven, barred atomic.Bool

	mu      sync.Mutex
	waiting []*member   // oldest first
	free    int         // slots
	alarm   *time.Timer // ends the wait for a full batch
}

// These outcomes tell a member to run by itself.
var (
	errSingly  = errors.New("the batch was not committed")
	errOwnSlot = errors.New("the message has a slot of its own")
)

type member struct {
	ctx    context.Context
	row    *queue.Delivery // nil for a message from some other subscriber
	record tables.Record
	handle func(context.Context) error
	alone  bool
	// part, if set, is the first member of the half that it must run with. Otherwise it starts by due, even if its batch is not full.
	part    *member
	due     time.Time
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
	return &group{Inbox: in, free: cmp.Or(in.cfg.Concurrency, queue.DefaultConcurrency)}
}

func (g *group) once(ctx context.Context, record tables.Record, handle func(context.Context) error) (bool, error) {
	// A message that has failed before would only spoil another batch.
	outcome := errSingly
	for alone := record.Attempts != "" || queue.From(ctx).RunsAlone(); errors.Is(outcome, errSingly); alone = true {
		outcome = g.await(&member{ctx: ctx, row: queue.From(ctx), record: record, handle: handle, alone: alone, outcome: make(chan error, 1)})
	}
	if !errors.Is(outcome, errOwnSlot) {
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

// await returns nil if m was committed in a batch.
func (g *group) await(m *member) error {
	g.mu.Lock()
	g.waiting, m.due = append(g.waiting, m), time.Now().Add(m.row.Batching().Wait)
	g.mu.Unlock()
	for turn := m.row.Turn(); ; turn = nil {
		select {
		case outcome := <-m.outcome:
			return outcome
		case <-turn:
			g.dispatch(0)
		case <-m.ctx.Done():
			if g.leave(m) {
				return Outage(m.ctx.Err())
			}
			return <-m.outcome
		}
	}
}

// halve puts the members of a failed batch back in two parts, behind the messages that have not had a try.
func (g *group) halve(members []*member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	members = slices.DeleteFunc(members, func(m *member) bool {
		ended := m.ctx.Err() != nil // it could not leave while it was in the batch
		if ended {
			m.tell(errSingly)
		}
		return ended
	})
	for half := range slices.Chunk(members, max(1, (len(members)+1)/2)) {
		for _, m := range half {
			m.part = half[0]
		}
	}
	g.waiting = append(g.waiting, members...)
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

func (g *group) freeSlot() { g.dispatch(1) }

// dispatch takes back that many slots, and gives each free one to the members that may run.
func (g *group) dispatch(freed int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.free += freed; g.free > 0; g.free-- {
		switch taken := g.take(); {
		case len(taken) == 0:
			return
		case len(taken) == 1 && !g.cfg.External:
			taken[0].tell(errOwnSlot)
		default:
			go (&batch{group: g, members: taken, freeSlot: sync.OnceFunc(g.freeSlot)}).run()
		}
	}
}

// take removes the member that has waited longest of those that may run, and the others of its batch. It needs the mutex.
func (g *group) take() []*member {
	first := slices.IndexFunc(g.waiting, func(m *member) bool { return hasTurn(m.row) })
	if first < 0 {
		return nil
	}
	head := g.waiting[first]
	batching := head.row.Batching()
	size := max(batching.Size, g.cfg.GroupCommit)
	// The one call of a batch handler does the work of all its members, so it needs no proof.
	if head.alone || g.barred.Load() || batching.Size == 0 && !g.proven.Load() {
		size = 1
	}
	if wait := time.Until(head.due); wait > 0 && head.part == nil && len(g.waiting) < size {
		if g.alarm == nil {
			g.alarm = time.AfterFunc(wait, func() { g.dispatch(0) })
		}
		g.alarm.Reset(wait)
		return nil
	}
	taken := []*member{head}
	g.waiting = slices.Delete(g.waiting, first, first+1)
	// The messages of a key may have arrived in any order, so one pass may not find all that can follow.
	for before := 0; before < len(taken) && len(taken) < size; {
		before = len(taken)
		g.waiting = slices.DeleteFunc(g.waiting, func(m *member) bool {
			joins := len(taken) < size && !m.alone && m.part == head.part &&
				(hasTurn(m.row) || slices.ContainsFunc(taken, func(earlier *member) bool { return m.row.Follows(earlier.row) }))
			if joins {
				taken = append(taken, m)
			}
			return joins
		})
	}
	return taken
}
