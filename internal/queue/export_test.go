package queue

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Drain claims all that can be claimed after a sweep, a few rows at a time and whatever the consumer's limit.
func (c *Consumer) Drain(rows int) ([]*Delivery, error) {
	c.bookmark.rewind(&Delivery{Now: time.UnixMicro(0)})
	return c.DrainFromBookmark(rows)
}

// DrainRecent is [Consumer.Drain] from a bookmark that has passed all but the last minutes.
func (c *Consumer) DrainRecent(rows int) ([]*Delivery, error) {
	c.bookmark.at = c.db.Time().Add(-10 * time.Minute).UnixMicro()
	return c.DrainFromBookmark(rows)
}

// DrainFromBookmark is [Consumer.Drain] with no sweep.
func (c *Consumer) DrainFromBookmark(rows int) (all []*Delivery, err error) {
	for {
		claimed, err := c.Claim(rows)
		if all = append(all, claimed...); err != nil || len(claimed) == 0 && c.window == 0 && !c.bookmark.crossing {
			return all, err
		}
	}
}

// Claim is one claim.
func (c *Consumer) Claim(rows int) ([]*Delivery, error) {
	return c.claim(room{rows: rows, bytes: math.MaxInt})
}

// Rewind moves the bookmark back to d.
func (c *Consumer) Rewind(d *Delivery) { c.bookmark.rewind(d) }

// Probe is what the poller asks for this consumer.
func (c *Consumer) Probe() (q sqldb.Query) {
	expression, _ := c.ask(&q)
	q.SQL = "SELECT " + expression
	return q
}

// Poll asks what the poller would, with a sweep, and reports whether it has found a row.
func (c *Consumer) Poll(ctx context.Context) (found bool, err error) {
	var q sqldb.Query
	var first int64
	c.bookmark.nextSweep = time.Time{}
	expression, answer := c.ask(&q)
	q.SQL = "SELECT " + expression
	if err := c.db.Pool().Get(ctx, q, &first); err != nil {
		return false, err
	}
	answer(first)
	return first >= 0, nil
}

// LosePoll is a poll that has timed out.
func (c *Consumer) LosePoll() {
	c.Probe()
	c.bookmark.openPoll = time.Now().Add(-sqldb.Timeout / 3)
}

// SetOldSnapshot replaces what the consumer would find out.
func (c *Consumer) SetOldSnapshot(old bool) {
	c.snapshotCheck = rate.Sometimes{First: 1}
	c.snapshotCheck.Do(func() { c.oldSnapshot.Store(old) })
}

// StopPolling leaves the database alone unless the test calls the consumer.
func (c *Consumer) StopPolling() { c.unwatch() }

// SetSeriesTime changes how long each later series may start rows.
func (c *Consumer) SetSeriesTime(d time.Duration) { c.seriesTime = d }

// Followers returns the rows after d in its series.
func (d *Delivery) Followers() []*Delivery {
	if d.series == nil {
		return nil
	}
	d.series.mu.Lock()
	defer d.series.mu.Unlock()
	return slices.Clone(d.series.rows[d.place+1:])
}

// TakeTooLong does what the series' timer does.
func (d *Delivery) TakeTooLong() {
	if d.series != nil {
		d.series.showProgress()
	}
}

// PassLeaseUnseen gives d the lease of its series, as a commit does whose answer is lost.
func (d *Delivery) PassLeaseUnseen(ctx context.Context) error {
	return d.consumer.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		_, err := d.consumer.passLease(ctx, tx, d.series.rows[:d.place], d)
		return err
	})
}

// RoomCounter returns what counts the room of a handler on this consumer.
func (c *Consumer) RoomCounter(maxStored int) func(context.Context) (int, error) {
	h := &Handler{queue: c.cfg.Queue, consumer: c, breaker: new(breaker)}
	h.cfg.MaxStored = maxStored
	return func(ctx context.Context) (int, error) { return h.countRoom(ctx, c.db.Pool()) }
}

// Limiter is a handler's rate limit.
type Limiter = limiter

var NewLimiter = newLimiter

func (l *limiter) Await(ctx context.Context) error { return l.await(ctx) }
func (l *limiter) Take(ctx context.Context) bool   { return l.take(ctx) }
