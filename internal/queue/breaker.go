package queue

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// BreakerConfig describes a handler's breaker. Zero Failures means that it has none.
type BreakerConfig struct {
	Failures int
	// Probe is the pause between probes.
	Probe time.Duration
	// ProbeLimit is how long a probe that never reports back keeps the next one waiting.
	ProbeLimit time.Duration
}

// breaker stops a handler whose attempts keep failing. Each instance counts its own failures, and
// the state is in the database, so all instances open and close together. A nil breaker is always closed.
type breaker struct {
	BreakerConfig
	db    *instance.Instance
	queue string
	log   *slog.Logger

	mu       sync.Mutex
	state    tables.BreakerState
	changed  timing.Broadcast
	failures int  // in a row
	writes   int  // under way; the poller's answers are ignored meanwhile
	wrote    bool // the poller's next answer may be older than that write
}

// startBreaker follows the shared state until stop is called. Nothing starts before the first poll.
func startBreaker(db *instance.Instance, queue string, cfg BreakerConfig, log *slog.Logger) (b *breaker, stop func()) {
	if cfg.Failures == 0 {
		return nil, func() {}
	}
	b = &breaker{BreakerConfig: cfg, db: db, queue: queue, log: log, state: tables.BreakerOpen}
	return b, db.Watch(&instance.Watch{
		Name: queue, Ask: instance.Always(tables.Gates.BreakerExpression(queue), b.polled), Wake: func() {}, Eager: b.blocksAll,
	})
}

func (b *breaker) polled(answer int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writes == 0 && !b.wrote {
		b.set(tables.BreakerState(answer))
	}
	b.wrote = false
}

// set needs the mutex.
func (b *breaker) set(state tables.BreakerState) {
	if state != b.state {
		b.state, b.failures = state, 0
		b.changed.Raise()
	}
}

func (b *breaker) current() tables.BreakerState {
	if b == nil {
		return tables.BreakerClosed
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

func (b *breaker) isClosed() bool { return b.current() == tables.BreakerClosed }

// blocksAll reports whether not even a probe may start.
func (b *breaker) blocksAll() bool { return b.current() == tables.BreakerOpen }

// nextChange returns a channel that the next change of state closes.
func (b *breaker) nextChange() <-chan struct{} {
	if b == nil {
		return nil
	}
	return b.changed.Next()
}

// await returns when the breaker is closed, or a probe is due.
func (b *breaker) await(ctx context.Context) error {
	for changed := b.nextChange(); b.blocksAll(); changed = b.nextChange() {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// allow reports whether a message may start now, and whether it does so as the probe.
func (b *breaker) allow(ctx context.Context) (allowed, probe bool) {
	if state := b.current(); state != tables.BreakerProbeDue {
		return state == tables.BreakerClosed, false
	}
	err := b.write(ctx, tables.BreakerOpen, func(ctx context.Context, s sqldb.Querier) (err error) {
		probe, err = tables.Gates.StartProbe(ctx, s, b.queue, b.ProbeLimit)
		return err
	})
	return err == nil && probe, err == nil && probe
}

// report takes the result of an attempt. Only an error that may be the fault of what the handler calls counts.
func (b *breaker) report(ctx context.Context, probe bool, err error) {
	if b == nil {
		return
	}
	var cause string
	kind := fault.Of(err)
	failed := err != nil && (kind == fault.Own || kind == fault.Outage && fault.ReasonOf(err) == fault.Down)
	if failed {
		cause = tables.ErrorText(err.Error())
	}
	switch {
	case probe && err == nil:
		b.log.Info("the breaker has closed")
		_ = b.write(ctx, tables.BreakerClosed, func(ctx context.Context, s sqldb.Querier) error { return tables.Gates.CloseBreaker(ctx, s, b.queue) })
	case probe:
		b.endProbe(ctx, b.Probe, cause)
	case (err == nil || failed) && b.count(failed):
		b.log.Warn("the breaker has opened: only probes run until one succeeds", "failures", b.Failures, "error", cause)
		_ = b.write(ctx, tables.BreakerOpen, func(ctx context.Context, s sqldb.Querier) error {
			return tables.Gates.OpenBreaker(ctx, s, b.queue, b.Probe, cause)
		})
	}
}

// count reports whether this failure opens the breaker.
func (b *breaker) count(failed bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures++; !failed || b.state != tables.BreakerClosed {
		b.failures = 0
	}
	if b.failures < b.Failures {
		return false
	}
	b.set(tables.BreakerOpen)
	b.wrote = true
	return true
}

// skipProbe lets the next probe start at once, after one that showed nothing.
func (b *breaker) skipProbe() {
	ended, cancel := context.WithCancel(context.Background())
	cancel() // so that it is tried once: ProbeLimit covers a failure
	b.endProbe(ended, 0, "")
}

func (b *breaker) endProbe(ctx context.Context, next time.Duration, cause string) {
	_ = b.write(ctx, tables.BreakerOpen, func(ctx context.Context, s sqldb.Querier) error {
		return tables.Gates.EndProbe(ctx, s, b.queue, next, cause)
	})
}

// write changes the state here, and then in the database. It tries at least once, and then until ctx ends.
func (b *breaker) write(ctx context.Context, state tables.BreakerState, change func(context.Context, sqldb.Querier) error) error {
	b.mu.Lock()
	b.writes++
	b.set(tables.BreakerOpen) // closing first could let a new opening overtake this write
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.writes, b.wrote = b.writes-1, true
		b.set(state)
	}()
	graced, cancel := timing.Grace(ctx, stopGrace)
	defer cancel()
	return timing.Retry(ctx, func() error { return b.db.Write(graced, change) }, func(err error) { b.db.Trouble("update a breaker", err) })
}
