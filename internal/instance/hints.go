package instance

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// hintGap is the least time between a process's hints, because transactions that notify commit one at a time.
	hintGap = 10 * time.Millisecond
	// firstLook gives a publisher time to commit.
	firstLook = 250 * time.Microsecond
	// hintTimeout is short, because the statement may have the connection that renews leases.
	hintTimeout = time.Second
)

// A Listener receives the hints of other processes.
type Listener interface {
	// Listen passes the payload of each notification to hear, through any outage, until ctx ends.
	Listen(ctx context.Context, channel string, hear func(queue string))
}

// A Notifier makes the listener for a database, or says why that database can have none.
type Notifier interface {
	Listener(ctx context.Context, db *sql.DB, log *slog.Logger, evenThroughPooler bool) (Listener, error)
}

// hinter tells other processes about due rows in the queues that this process does not consume.
// A process that consumes a queue sends no hint for it, so it never hears its own.
//
// Hints are sent outside the publisher's transaction, which they therefore cannot delay or fail.
// Millrace does not see that transaction commit, so it looks for the row, less and less often.
type hinter struct {
	db      *Instance
	channel string
	changed timing.Signal

	mu        sync.Mutex
	committed map[string]bool
	expected  map[string]expectation
	nudges    int // since the last look
}

type expectation struct{ nudged, look time.Time }

// StartHints sends hints until stop is called. Run listen to receive those of other processes. It needs PostgreSQL.
func (db *Instance) StartHints(ctx context.Context, listener Listener) (listen func(context.Context), stop func(), err error) {
	h := &hinter{db: db, changed: timing.NewSignal(), committed: map[string]bool{}, expected: map[string]expectation{}}
	if h.channel, err = tables.Hints.Channel(ctx, db.Pool()); err != nil {
		return nil, nil, fmt.Errorf("name the channel for notifications: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { h.run(ctx) })
	db.hinter.Store(h)

	listen = func(ctx context.Context) { listener.Listen(ctx, h.channel, db.hear) }
	return listen, func() { db.hinter.Store(nil); cancel(); running.Wait() }, nil
}

// hear wakes the watches that a hint names. Many processes may send hints, so it keeps a gap too.
func (db *Instance) hear(name string) {
	db.poller.each(name, func(w *Watch) {
		switch since := time.Since(w.hinted); {
		case since < 0: // a wake-up is on its way
		case since < hintGap/2:
			w.hinted = w.hinted.Add(hintGap / 2)
			time.AfterFunc(time.Until(w.hinted), w.Wake)
		default:
			w.hinted = time.Now()
			w.Wake()
		}
	})
}

// announce is for a row that has been committed.
func (h *hinter) announce(queue string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.committed[queue] = true
	h.changed.Raise()
}

// expect is for a row that may be committed soon.
func (h *hinter) expect(queue string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	look := now.Add(firstLook)
	if e, ok := h.expected[queue]; ok && e.look.Before(look) {
		look = e.look
	}
	h.expected[queue] = expectation{nudged: now, look: look}
	h.nudges++
	h.changed.Raise()
}

func (h *hinter) run(ctx context.Context) {
	warn := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		committed, expected, nudges, next := h.take()
		if len(committed)+len(expected) == 0 {
			select {
			case <-ctx.Done():
			case <-h.changed:
			case <-next:
			}
			continue
		}
		rest := min(hintGap, time.Duration(nudges-1)*fastPoll)
		switch sent, err := h.send(ctx, committed, expected); {
		case err != nil && ctx.Err() == nil:
			warn.Do(func() { h.db.Log().Warn("cannot notify other processes; they find messages by polling", "error", err) })
			rest = hintTimeout
		case sent:
			rest = hintGap
		}
		_ = timing.Sleep(ctx, rest)
	}
}

// take returns the queues to hint at now. If there are none, next tells when there will be some, or is nil.
func (h *hinter) take() (committed, expected []string, nudges int, next <-chan time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	committed = slices.Collect(maps.Keys(h.committed))
	clear(h.committed)
	now, wait := time.Now(), idlePoll
	for queue, e := range h.expected {
		if e.look.After(now) {
			wait = min(wait, e.look.Sub(now))
			continue
		}
		// The row that a look finds may be another transaction's, so the looks go on until polling takes over.
		expected = append(expected, queue)
		age := now.Sub(e.nudged)
		if h.expected[queue] = (expectation{e.nudged, now.Add(max(firstLook, age/2))}); age > idlePoll {
			delete(h.expected, queue)
		}
	}
	if len(expected) > 0 {
		nudges, h.nudges = h.nudges, 0
	} else if len(h.expected) > 0 {
		next = time.After(wait)
	}
	return committed, expected, nudges, next
}

func (h *hinter) send(ctx context.Context, committed, expected []string) (sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	if sent = len(committed) > 0; sent {
		if err := tables.Hints.Send(ctx, h.db.Pool(), h.channel, committed); err != nil {
			return false, err
		}
	}
	for _, queue := range expected {
		due, err := tables.Hints.SendIfDue(ctx, h.db.Pool(), h.channel, queue)
		if err != nil {
			return false, err
		}
		sent = sent || due
	}
	return sent, nil
}
