package queue

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file keeps a handler within its limits over all instances. A message is admitted before it is leased, so one that
// waits for a limit stays in the table as it is. Each instance has a share of each limit on running messages, with a lease.
// A share needs a write only when it changes, and never grows beyond what the instance can run at once.

const (
	// trimGap is how long an instance keeps a share that it does not use.
	trimGap = 100 * time.Millisecond
	// minRateWait lets one claim take several starts of a high rate. It is well within catchUp.
	minRateWait = 20 * time.Millisecond
)

// Limits hold over all instances. Zero sets no limit.
type Limits struct {
	Running, TenantRunning int
	// TenantRate is how many messages of one tenant may start in a second.
	TenantRate float64
}

func (l Limits) perTenant() bool { return l.TenantRunning > 0 || l.TenantRate > 0 }

// scopes yields each limit on running messages that a tenant's message counts against.
func (l Limits) scopes(tenant int64) func(yield func(scope int64, limit int) bool) {
	return func(yield func(int64, int) bool) {
		if (l.Running == 0 || yield(tables.WholeHandler, l.Running)) && l.TenantRunning > 0 {
			yield(tenant, l.TenantRunning)
		}
	}
}

// limits is an instance's part in [Limits]. A nil one admits everything.
type limits struct {
	Limits
	c                 *Consumer
	noTenant          int64
	interval, catchUp int64 // of a tenant's starts, in microseconds
	// reached says that messages wait for a limit. Then claims look before they lock, and nothing goes past the queue.
	reached atomic.Bool
	holding timing.Signal

	mu                   sync.Mutex
	held, running, share map[int64]int   // by scope. Held are the messages that were admitted and have not ended.
	peak                 int             // the most that were held since the last trim
	validUntil           time.Time       // of the share, on the local clock
	starts               map[int64]int64 // the next start of each tenant, as last seen
	prune                rate.Sometimes
	alarm                *time.Timer
	alarmAt              time.Time
}

func newLimits(c *Consumer) *limits {
	if c.cfg.Limits == (Limits{}) {
		return nil
	}
	l := &limits{
		Limits: c.cfg.Limits, c: c, noTenant: tables.TenantOf(c.cfg.Queue, ""), holding: timing.NewSignal(), prune: rate.Sometimes{Interval: time.Second},
		held: map[int64]int{}, running: map[int64]int{}, starts: map[int64]int64{},
	}
	if l.TenantRate > 0 {
		interval, catchUp := spacing(l.TenantRate, c.db.Frozen())
		l.interval, l.catchUp = max(1, interval.Microseconds()), catchUp.Microseconds()
	}
	return l
}

func (l *limits) isReached() bool { return l != nil && l.reached.Load() }

// An allowance is what the limits leave for this instance at one moment. A nil one allows everything.
type allowance struct {
	*limits
	now    int64
	others map[int64]int // the shares of the other instances
	atOnce int
}

const unlimited = math.MaxInt32

// preview reads, with no lock, what a claim may take. It returns nil unless a limit has been reached.
func (l *limits) preview(ctx context.Context, tx *sqldb.Tx) (*allowance, error) {
	if !l.isReached() {
		return nil, nil
	}
	shares, now, err := tables.Gates.Shares(ctx, tx.Querier, l.c.cfg.Queue)
	return l.allowance(shares, now), err
}

func (l *limits) allowance(shares tables.Shares, now time.Time) *allowance {
	delete(shares, l.c.token)
	return &allowance{limits: l, now: now.UnixMicro(), others: shares.Sum(now), atOnce: l.c.atOnce()}
}

// whole returns how many more messages the handler may take.
func (a *allowance) whole() int {
	if a == nil || a.Running == 0 {
		return unlimited
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.within(tables.WholeHandler, a.Running)
}

// of returns how many more messages the tenant's own limits allow.
func (a *allowance) of(tenant int64) int {
	if a == nil {
		return unlimited
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return min(a.within(tenant, a.TenantRunning), a.withinRate(tenant))
}

// within needs the mutex. Once the share can be all that the instance runs at once, further messages only wait for a slot.
func (a *allowance) within(scope int64, limit int) int {
	left := limit - a.others[scope]
	if limit == 0 || left >= a.atOnce {
		return unlimited
	}
	return max(0, left-a.held[scope])
}

// withinRate needs the mutex. If the tenant must wait, it sets the alarm.
func (a *allowance) withinRate(tenant int64) int {
	if a.TenantRate == 0 {
		return unlimited
	}
	if wait := a.nextStart(tenant) - a.now; wait <= 0 {
		return int(1 - wait/a.interval)
	} else if at := time.Now().Add(max(minRateWait, time.Duration(wait)*time.Microsecond)); at.Before(a.alarmAt) || a.alarmAt.Before(time.Now()) {
		a.stopAlarm()
		a.alarm, a.alarmAt = time.AfterFunc(time.Until(at), a.wake), at
	}
	return 0
}

func (a *allowance) nextStart(tenant int64) int64 {
	// A start that is further away than one interval was set under a lower rate, or before the clock jumped back.
	if next := a.starts[tenant]; next <= a.now+a.interval+time.Second.Microseconds() {
		return max(next, a.now-a.catchUp)
	}
	return a.now
}

func (l *limits) stopAlarm() {
	if l.alarm != nil {
		l.alarm.Stop()
	}
}

func (l *limits) wake() {
	l.c.tenants.changed.Store(true)
	l.c.wake()
}

// admitInShare admits all the messages, or none. It needs no database.
func (l *limits) admitInShare(deliveries []*Delivery) bool {
	atOnce := l.c.atOnce()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.TenantRate > 0 || !l.c.db.Local().Before(l.validUntil) {
		return false
	}
	wanted := map[int64]int{}
	for _, d := range deliveries {
		for scope := range l.scopes(d.tenant) {
			if wanted[scope]++; min(l.held[scope]+wanted[scope], atOnce) > l.share[scope] {
				return false
			}
		}
	}
	for _, d := range deliveries {
		l.hold(d)
	}
	return true
}

// admit marks those of the messages that fit, first come first, and reports whether all did. If tx fails, none is admitted.
func (l *limits) admit(ctx context.Context, tx *sqldb.Tx, deliveries []*Delivery) (all bool, err error) {
	tx.OnEnd(func(committed bool) {
		if !committed {
			l.release(deliveries...)
		}
	})
	if len(deliveries) == 0 || l.admitInShare(deliveries) {
		return true, nil
	}
	shares, now, err := tables.Gates.LockShares(ctx, tx, l.c.cfg.Queue)
	var seen map[int64]int64
	if err == nil && l.TenantRate > 0 {
		tenants := make(sqldb.IDs, len(deliveries))
		for i, d := range deliveries {
			tenants[i] = d.tenant
		}
		slices.Sort(tenants)
		seen, err = tables.Gates.TenantStarts(ctx, tx, slices.Compact(tenants))
	}
	if err != nil {
		return false, err
	}
	a := l.allowance(shares, now)
	all, moved := a.take(deliveries, seen)
	if !all {
		l.reached.Store(true)
	}
	if err := tables.Gates.SetTenantStarts(ctx, tx, moved); err != nil {
		return false, err
	}
	return all, a.writeShare(ctx, tx, shares)
}

// take returns the next starts that it has moved.
func (a *allowance) take(deliveries []*Delivery, starts map[int64]int64) (all bool, moved map[int64]int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.prune.Do(func() { maps.DeleteFunc(a.starts, func(_, at int64) bool { return at < a.now-a.catchUp }) })
	maps.Copy(a.starts, starts)
	all, moved = true, map[int64]int64{}
	for _, d := range deliveries {
		if a.within(tables.WholeHandler, a.Running) == 0 || a.within(d.tenant, a.TenantRunning) == 0 || a.withinRate(d.tenant) == 0 {
			all = false
			continue
		}
		if a.hold(d); a.TenantRate > 0 {
			a.starts[d.tenant] = a.nextStart(d.tenant) + a.interval
			moved[d.tenant] = a.starts[d.tenant]
		}
	}
	return all, moved
}

// hold needs the mutex.
func (l *limits) hold(d *Delivery) {
	d.admitted.Store(true)
	l.count(l.held, d, 1)
	l.peak = max(l.peak, l.held[tables.WholeHandler])
}

func (l *limits) count(counts map[int64]int, d *Delivery, change int) {
	for scope := range l.scopes(d.tenant) {
		if counts[scope] += change; counts[scope] == 0 {
			delete(counts, scope)
		}
	}
}

// release is for messages that have ended, or will not run.
func (l *limits) release(deliveries ...*Delivery) {
	if l == nil {
		return
	}
	freed := false
	l.mu.Lock()
	for _, d := range deliveries {
		if d.admitted.Swap(false) {
			l.count(l.held, d, -1)
			freed = true
		}
	}
	l.mu.Unlock()
	if freed && l.reached.Load() && l.Running+l.TenantRunning > 0 {
		l.wake()
	}
}

// start counts the message as running. It returns false if the share has ended or shrunk since the message was admitted.
func (l *limits) start(d *Delivery) bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for scope := range l.scopes(d.tenant) {
		if l.running[scope] >= l.share[scope] || !l.c.db.Local().Before(l.validUntil) {
			return false
		}
	}
	d.counted.Store(true)
	l.count(l.running, d, 1)
	return true
}

// stop takes back [limits.start].
func (l *limits) stop(d *Delivery) {
	if l != nil && d.counted.Swap(false) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.count(l.running, d, -1)
	}
}
