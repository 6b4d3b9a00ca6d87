package instance

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/timing"
)

// All callers of [Instance.Await] share one loop, which runs only while there are any. Its statements grow with
// their number, so they are not part of the poller's query: that would let many callers slow every queue down.

const (
	waitersPerQuery = 1000
	// Between two polls the loop rests restFactor times as long as the last one took, within these bounds.
	restFactor       = 4
	minRest, maxRest = 5 * time.Millisecond, time.Second
)

// Awaited is a set of things that end, such as the instances of a saga. Its type must be comparable.
type Awaited interface {
	// Ended returns those of the ids that have ended.
	Ended(ctx context.Context, s sqldb.Querier, ids []string) ([]string, error)
}

type waiter struct {
	among Awaited
	id    string
	ended timing.Signal
}

type waiters struct {
	around func(context.Context, func(context.Context) error) error

	mu      sync.Mutex
	all     map[*waiter]bool
	nudged  time.Time
	changed timing.Signal
	stop    func()
}

var errWaitInTx = errors.New("the context has an open transaction, which would hold its locks and hide its messages during the wait: " +
	"commit first, or wait in an external handler")

// CheckMayWait refuses a context whose transaction may be open.
func CheckMayWait(ctx context.Context) error {
	if tx, _ := sqldb.AnyTxFrom(ctx); tx != nil {
		if std := sqldb.StdOf(tx); std == nil || !sqldb.Ended(std) {
			return errWaitInTx
		}
	}
	return nil
}

// Await calls read now, and again whenever the id has ended, until it is done or fails, or ctx ends. It holds no connection in between.
func (db *Instance) Await(ctx context.Context, among Awaited, id string, read func(context.Context, sqldb.Querier) (done bool, err error)) error {
	if err := CheckMayWait(ctx); err != nil {
		return err
	}
	for {
		var done bool
		err := db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			done, err = read(ctx, s)
			return err
		})
		if err != nil && ctx.Err() != nil { // a driver may have an error of its own for that
			return ctx.Err()
		} else if err != nil || done {
			return err
		}
		if err := db.awaitEnd(ctx, &waiter{among, id, timing.NewSignal()}); err != nil {
			return err
		}
	}
}

func (db *Instance) awaitEnd(ctx context.Context, w *waiter) error {
	defer db.addWaiter(w)()
	if around := db.waiters.around; around != nil {
		return around(ctx, w.ended.Wait)
	}
	return w.ended.Wait(ctx)
}

// AroundWaits is for a test harness. Each wait of [Instance.Await] goes through around, in the caller's goroutine.
func (db *Instance) AroundWaits(around func(ctx context.Context, wait func(context.Context) error) error) {
	db.waiters.around = around
}

// NudgeWaiters says that something may end soon. The waiters are polled for at once, then less and less often.
func (db *Instance) NudgeWaiters() {
	ws := &db.waiters
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.nudged = time.Now()
	ws.changed.Raise()
}

func (db *Instance) addWaiter(w *waiter) (leave func()) {
	ws := &db.waiters
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.all) == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		ws.all, ws.changed, ws.stop = map[*waiter]bool{}, timing.NewSignal(), cancel
		go db.pollForWaiters(ctx, ws.changed)
	}
	ws.all[w], ws.nudged = true, time.Now()
	ws.changed.Raise()
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if delete(ws.all, w); len(ws.all) == 0 {
			ws.stop()
		}
	}
}

// list returns the waiters by their set and id, and the time of the last nudge.
func (ws *waiters) list() (map[Awaited]map[string][]*waiter, time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	sets := map[Awaited]map[string][]*waiter{}
	for w := range ws.all {
		if sets[w.among] == nil {
			sets[w.among] = map[string][]*waiter{}
		}
		sets[w.among][w.id] = append(sets[w.among][w.id], w)
	}
	return sets, ws.nudged
}

func (db *Instance) pollForWaiters(ctx context.Context, changed timing.Signal) {
	var rest, quiet time.Duration
	for timing.Sleep(ctx, min(max(rest, minRest), maxRest)) == nil {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(min(quiet/2, idlePoll)):
		}
		began := time.Now()
		sets, nudged := db.waiters.list()
		for among, byID := range sets {
			if err := db.wakeEnded(among, byID); err != nil && ctx.Err() == nil {
				db.Trouble("poll for outcomes", err)
			}
		}
		rest, quiet = restFactor*time.Since(began), time.Since(nudged)
	}
}

// wakeEnded has no context that ends with the last waiter, because a driver closes the connection of a cancelled query.
func (db *Instance) wakeEnded(among Awaited, byID map[string][]*waiter) error {
	return db.Read(context.Background(), func(ctx context.Context, s sqldb.Querier) error {
		for ids := range slices.Chunk(slices.Collect(maps.Keys(byID)), waitersPerQuery) {
			ended, err := among.Ended(ctx, s, ids)
			if err != nil {
				return err
			}
			for _, id := range ended {
				for _, w := range byID[id] {
					w.ended.Raise()
				}
			}
		}
		return nil
	})
}
