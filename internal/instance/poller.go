package instance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	idlePoll = 200 * time.Millisecond
	fastPoll = time.Millisecond
	// Under a stream of publishes, polls are up to this far apart, so that each claim finds a batch.
	streamPoll = 20 * time.Millisecond
)

// Watch is a question that the poller keeps asking. One query asks for all watches.
type Watch struct {
	Name string
	// Ask returns an SQL expression with an integer value, and adds its arguments to q. It also returns what takes that value. Neither may block.
	Ask   func(q *sqldb.Query) (expression string, answer func(int64))
	Wake  func()      // called by [Instance.Wake]; must not block
	Eager func() bool // whether an early answer would be of use now

	nudged    time.Time
	nudges    int       // since it was last asked
	notBefore time.Time // the earliest time of an early poll
	hinted    time.Time // when another process's hint last woke it, or will
}

// Always is a [Watch.Ask] whose expression never changes.
func Always(expression string, answer func(int64)) func(*sqldb.Query) (string, func(int64)) {
	return func(*sqldb.Query) (string, func(int64)) { return expression, answer }
}

type poller struct {
	mu      sync.Mutex
	watches []*Watch
	changed timing.Signal
	stop    func()
}

// Watch polls for w until stop is called.
func (db *Instance) Watch(w *Watch) (stop func()) {
	p := &db.poller
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.watches) == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		changed := timing.NewSignal()
		var running sync.WaitGroup
		running.Go(func() { db.poll(ctx, changed) })
		p.changed, p.stop = changed, func() { cancel(); running.Wait() }
	}
	w.nudged = time.Now()
	p.watches = append(p.watches, w)
	p.changed.Raise()

	return func() {
		p.mu.Lock()
		p.watches = slices.DeleteFunc(p.watches, func(other *Watch) bool { return other == w })
		last, stop := len(p.watches) == 0, p.stop
		p.mu.Unlock()
		if last {
			stop()
		}
	}
}

// Wake tells the watches of that name that something has been committed. If there is none, it tells other processes.
func (db *Instance) Wake(name string) {
	watched := db.poller.each(name, func(w *Watch) { w.Wake() })
	if h := db.hinter.Load(); h != nil && !watched {
		h.announce(name)
	}
}

// Nudge says that something may be committed soon, by a caller who will not tell us when.
// The watches of that name are polled at once, then less and less often. If there is none, it tells other processes.
func (db *Instance) Nudge(name string) {
	watched := db.poller.each(name, func(w *Watch) {
		w.nudged = time.Now()
		w.nudges++
		db.poller.changed.Raise()
	})
	if h := db.hinter.Load(); h != nil && !watched {
		h.expect(name)
	}
}

// WantEarlyPoll tells the poller that a watch now wants an early answer.
func (db *Instance) WantEarlyPoll(w *Watch) {
	db.poller.each(w.Name, func(*Watch) { db.poller.changed.Raise() })
}

func (p *poller) each(name string, fn func(*Watch)) (found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.watches {
		if w.Name == name {
			fn(w)
			found = true
		}
	}
	return found
}

// next returns when to poll next and for whom, given the times of the last poll and of the last poll of all watches.
func (p *poller) next(last, lastAll time.Time) (at time.Time, watches []*Watch, all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := lastAll.Add(idlePoll)
	at = idle
	for _, w := range p.watches {
		since := last
		if w.nudged.After(last) && time.Since(last) > 2*fastPoll {
			since = w.nudged // give the publisher time to commit
		}
		due := since.Add(max(fastPoll, last.Sub(w.nudged)/2, w.notBefore.Sub(since)))
		if due.Before(idle) && w.Eager() {
			watches = append(watches, w)
			if due.Before(at) {
				at = due
			}
		}
	}
	if len(watches) == 0 {
		return idle, slices.Clone(p.watches), true
	}
	return at, watches, false
}

// delayNextPoll waits longer the more publishes arrived since the last poll, so that a busy queue is read in batches.
// A single publish does not wait.
func (p *poller) delayNextPoll(watches []*Watch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range watches {
		w.notBefore, w.nudges = time.Now().Add(min(streamPoll, time.Duration(w.nudges-1)*fastPoll)), 0
	}
}

func (db *Instance) poll(ctx context.Context, changed timing.Signal) {
	var last, lastAll time.Time
	for ctx.Err() == nil {
		at, watches, all := db.poller.next(last, lastAll)
		if wait := time.Until(at); wait > 0 {
			select {
			case <-ctx.Done():
				continue
			case <-changed:
				if wait > 2*fastPoll {
					continue
				}
				time.Sleep(time.Until(at)) // otherwise a stream of nudges would delay the poll for ever
			case <-time.After(wait):
			}
		}
		if err := db.ask(ctx, watches); err != nil && ctx.Err() == nil {
			db.Trouble("poll", err)
			_ = timing.Sleep(ctx, idlePoll)
		}
		db.poller.delayNextPoll(watches)
		if last = time.Now(); all {
			lastAll = last
		}
	}
}

func (db *Instance) ask(ctx context.Context, watches []*Watch) error {
	// A row has room for some 1,600 columns on PostgreSQL.
	for watches := range slices.Chunk(watches, 500) {
		var q sqldb.Query
		expressions, answers := make([]string, len(watches)), make([]func(int64), len(watches))
		values, dest := make([]int64, len(watches)), make([]any, len(watches))
		for i, w := range watches {
			expressions[i], answers[i] = w.Ask(&q)
			dest[i] = &values[i]
		}
		q.SQL = "SELECT " + strings.Join(append(expressions, tables.WritableExpression()), ", ")
		ctx, cancel := context.WithTimeout(ctx, sqldb.Timeout/3)
		err := db.Pool().Get(ctx, q, append(dest, new(int))...)
		cancel()
		if err != nil {
			return err
		}
		for i, answer := range answers {
			answer(values[i])
		}
	}
	return nil
}
