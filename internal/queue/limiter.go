package queue

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

const (
	// An instance books about this much of the schedule at once, which bounds the writes of a high rate.
	bookFor = 50 * time.Millisecond
	// A booking may begin this far in the past, so that the time a booking takes does not lower the rate.
	catchUp = 50 * time.Millisecond
	// A booked start that is later than this is dropped. So a second has at most a tenth more starts, plus one.
	maxLate = 100 * time.Millisecond
)

// limiter spaces a handler's starts evenly, over all instances. They share one schedule in the database,
// and an instance books its next starts there only when they are due. A nil limiter allows everything.
type limiter struct {
	db                *instance.Instance
	queue             string
	interval, catchUp time.Duration
	perBooking        int
	claimSize         int

	mu     sync.Mutex
	next   time.Time // on the local clock: the next booked start, or when to try booking again
	booked int
}

func newLimiter(db *instance.Instance, queue string, perSecond float64) *limiter {
	if perSecond == 0 {
		return nil
	}
	l := &limiter{db: db, queue: queue, perBooking: 1, claimSize: 1}
	if l.interval, l.catchUp = spacing(perSecond, db.Frozen()); !db.Frozen() {
		l.perBooking, l.claimSize = max(1, int(bookFor/l.interval)), max(1, int(perSecond/2))
	}
	return l
}

// spacing returns the time between two starts, and how far in the past the first may lie.
func spacing(perSecond float64, frozen bool) (interval, past time.Duration) {
	if interval = time.Duration(float64(time.Second) / perSecond); frozen { // nothing is late on a test's clock
		return interval, 0
	}
	// Below five a second, one extra start is more than a fifth. Leave room for a late one there.
	mostPerSecond := max(1, math.Floor(1.2*perSecond))
	return max(interval, time.Duration(float64(time.Second+maxLate)/mostPerSecond)), catchUp
}

// await returns when take is likely to succeed.
func (l *limiter) await(ctx context.Context) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	next := l.next
	l.mu.Unlock()
	return l.db.SleepUntil(ctx, next)
}

// take reports whether a message may start now.
func (l *limiter) take(ctx context.Context) bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.db.Local()
	if now.Before(l.next) {
		return false
	}
	for l.booked > 0 && now.Sub(l.next) > maxLate {
		l.use()
	}
	if l.booked == 0 {
		if err := l.db.Write(ctx, l.book); err != nil {
			if ctx.Err() == nil {
				l.db.Trouble("ask the rate limit", err)
			}
			l.next, l.booked = time.Now().Add(time.Second), 0
		}
	}
	if l.booked == 0 {
		return false
	}
	l.use()
	return true
}

func (l *limiter) use() { l.next, l.booked = l.next.Add(l.interval), l.booked-1 }

// book takes the next starts of the schedule if they are due, and otherwise notes when they will be.
func (l *limiter) book(ctx context.Context, s sqldb.Querier) error {
	next, now, err := tables.Gates.NextStart(ctx, s, l.queue)
	if err != nil {
		return err
	}
	local, length := l.db.Local(), time.Duration(l.perBooking)*l.interval
	// A wait that is longer than any booking was made under a lower rate, or before the clock jumped back.
	if wait := next.Sub(now); wait > 0 && wait <= length+time.Second {
		// Without the random part, the instance that is nearest to the database would always come first.
		l.next = local.Add(wait + rand.N(l.catchUp/5+1).Truncate(time.Microsecond))
		return nil
	}
	first := now.Add(-l.catchUp)
	if next.After(first) && !next.After(now) {
		first = next
	}
	ours, err := tables.Gates.MoveNextStart(ctx, s, l.queue, next, first.Add(length))
	if ours {
		l.next, l.booked = local.Add(first.Sub(now)), l.perBooking
	}
	return err
}
