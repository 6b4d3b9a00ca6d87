package queue

import (
	"context"
	"math"
	"slices"
	"time"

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
		claimed, err := c.claim(room{rows: rows, bytes: math.MaxInt})
		if all = append(all, claimed...); err != nil || len(claimed) == 0 && c.window == 0 {
			return all, err
		}
	}
}

// Probe is what the poller asks for this consumer.
func (c *Consumer) Probe() (q sqldb.Query) {
	expression, _ := c.ask(&q)
	q.SQL = "SELECT " + expression
	return q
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

// Limiter is a handler's rate limit.
type Limiter = limiter

var NewLimiter = newLimiter

func (l *limiter) Await(ctx context.Context) error { return l.await(ctx) }
func (l *limiter) Take(ctx context.Context) bool   { return l.take(ctx) }
