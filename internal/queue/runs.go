package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file shows long runs to operators. A long run is a leased row, so one that came directly from the transport gets a row.
// A run is long once it has lasted a while, has reported progress, or is overdue. One goroutine of the consumer does all the
// writing, so a short run costs only an entry in a map.

const (
	// A run is long after a quarter of a lease, and at most after maxShortRun, which is well within the time of a lag alert.
	maxShortRun = 4 * time.Second
	// maxWatchGap bounds the rate at which a run is written, and the time until a cancel is noticed.
	maxWatchGap = time.Second
	// runsPerWrite keeps each transaction short, because a direct delivery cannot end during it.
	runsPerWrite = 32
)

// A run is a delivery's time in its handler. Its times are the process's own, so it also grows long on a test's clock.
type run struct {
	// moving is held while the delivery gets a row, and guards ended. Only the end of a delivery waits for it.
	moving sync.Mutex
	ended  bool

	mu                             sync.Mutex
	began, deadline, cancelled     time.Time
	progress                       tables.Progress
	skipped, changed, hasBeenShown bool
}

func (r *run) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed = true
}

func (r *run) hasEnded() bool {
	r.moving.Lock()
	defer r.moving.Unlock()
	return r.ended
}

// runs are the deliveries of a consumer that are in a handler now.
type runs struct {
	mu     sync.Mutex
	all    map[*Delivery]struct{}
	urgent timing.Signal
}

func (r *runs) list() []*Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.all))
}

func (r *runs) remove(d *Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.all, d)
}

// beginRun does nothing the second time.
func (d *Delivery) beginRun() {
	d.run.update(func() {
		if d.run.began.IsZero() {
			d.run.began = time.Now()
		}
	})
	all := &d.consumer.runs
	all.mu.Lock()
	defer all.mu.Unlock()
	all.all[d] = struct{}{}
}

// endRun returns once it is settled whether the delivery has a row.
func (d *Delivery) endRun() {
	d.consumer.runs.remove(d)
	d.run.moving.Lock()
	defer d.run.moving.Unlock()
	d.run.ended = true
}

// Progress notes how far the handler has come. It touches only memory, and works on nil too.
func (d *Delivery) Progress(done, total int, note string) {
	if d != nil {
		d.run.update(func() {
			d.run.progress = tables.Progress{Done: max(0, done), Total: max(0, total), Note: note, At: time.Now()}
		})
	}
}

func (c *Consumer) shortRun() time.Duration { return min(c.cfg.Lease/4, maxShortRun) }

func (d *Delivery) isLong() bool {
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	return time.Since(d.run.began) >= d.consumer.shortRun() || !d.run.progress.At.IsZero() || d.overdue.Load()
}

// report describes the run on the database's clock.
func (d *Delivery) report() tables.RunReport {
	db, r := d.consumer.db, &d.run
	r.mu.Lock()
	report := tables.RunReport{Run: tables.Run{StartedAt: r.began, Progress: r.progress, CancelledAt: r.cancelled}, Overdue: d.overdue.Load()}
	report.BusyUntil = slices.MaxFunc([]time.Time{r.began, r.deadline, r.progress.At}, time.Time.Compare)
	r.mu.Unlock()

	now := db.Time()
	for _, t := range []*time.Time{&report.StartedAt, &report.Progress.At, &report.CancelledAt, &report.BusyUntil} {
		if !t.IsZero() {
			*t = now.Add(time.Until(*t))
		}
	}
	report.Progress.Note = tables.ErrorText(db.Redact.Text(report.Progress.Note))
	return report
}

// watchRuns lasts until ctx ends.
func (c *Consumer) watchRuns(ctx context.Context) {
	c.db.Consumers.Store(c, nil)
	defer c.db.Consumers.Delete(c)
	for {
		select {
		case <-time.After(min(c.cfg.Lease/4, maxWatchGap)):
		case <-c.runs.urgent:
		case <-ctx.Done():
			return
		}
		if err := c.showRuns(ctx); err != nil && ctx.Err() == nil {
			c.db.Trouble("show long runs", err)
		}
	}
}

// showRuns stores what has changed in the long runs, and stops those that an operator has cancelled.
func (c *Consumer) showRuns(ctx context.Context) (err error) {
	var shown, changed []*Delivery
	for _, d := range c.runs.list() {
		if d.settled.Load() || d.run.hasEnded() { // it can become overdue after that
			c.runs.remove(d)
			continue
		}
		d.setAsideIfDeaf(c.shortRun())
		r := &d.run
		r.mu.Lock()
		isShown, hasChanged := r.hasBeenShown, r.changed
		r.mu.Unlock()
		if isShown {
			shown = append(shown, d)
		}
		if hasChanged && d.isLong() && d.takeLease(ctx) {
			changed = append(changed, d)
		}
	}
	err = c.learnOfCancels(ctx, shown)
	for some := range slices.Chunk(changed, runsPerWrite) {
		if failed := c.storeRuns(ctx, some); failed != nil {
			return failed
		}
	}
	return err
}

// takeLease moves the lease of a series to d, unless an earlier row is still running. It reports false if d is still a follower.
func (d *Delivery) takeLease(ctx context.Context) bool {
	if d.series == nil || d.consumer.holds(d) {
		return true
	}
	select {
	case <-d.turn:
		return d.series.moveLease(ctx) == nil && d.consumer.holds(d)
	default:
		return false
	}
}

func (c *Consumer) storeRuns(ctx context.Context, deliveries []*Delivery) error {
	reports := make(map[*Delivery]tables.RunReport, len(deliveries))
	for _, d := range deliveries {
		d.run.mu.Lock()
		d.run.changed = false
		d.run.mu.Unlock()
		reports[d] = d.report() // not in the transaction, because it calls the user's redaction
	}
	err := c.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		ours, err := c.lockOurs(ctx, tx, slices.DeleteFunc(slices.Clone(deliveries), func(d *Delivery) bool { return !d.HasRow() }))
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			if !d.HasRow() {
				err = d.moveIntoQueue(ctx, tx, reports[d])
			} else if slices.Contains(ours, d) && !d.settled.Load() { // a settled row may have been claimed again
				err = d.storeRun(ctx, tx, d.ID, reports[d])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, d := range deliveries {
		d.run.mu.Lock()
		d.run.hasBeenShown, d.run.changed = d.run.hasBeenShown || err == nil, d.run.changed || err != nil
		d.run.mu.Unlock()
	}
	return err
}

func (d *Delivery) storeRun(ctx context.Context, tx *sqldb.Tx, id int64, report tables.RunReport) error {
	c, renew := d.consumer, time.Duration(0)
	if !d.run.hasBeenShown { // only this goroutine changes it
		renew = c.cfg.Lease
	}
	return tables.Queue.ShowRun(ctx, tx, id, c.token, renew, report)
}

// moveIntoQueue gives a direct delivery a leased row. Once that is committed it acks the transport's message,
// so the run no longer uses the transport's prefetch, and outlasts its limit on unacked messages.
func (d *Delivery) moveIntoQueue(ctx context.Context, tx *sqldb.Tx, report tables.RunReport) error {
	c, id := d.consumer, int64(0)
	d.run.moving.Lock()
	tx.OnEnd(func(committed bool) {
		defer d.run.moving.Unlock()
		if !committed || id == 0 {
			return
		}
		d.ID = id
		c.hold(d)
		d.answerTransport(done)
		stop := context.AfterFunc(d.handler.work, d.abort) // the transport no longer cancels it
		context.AfterFunc(d.own, func() { stop() })
	})
	if d.run.ended {
		return nil
	}
	id, err := tables.Queue.InsertOne(ctx, tx, tables.NewRow(c.cfg.Queue, d.Topic, d.arrived))
	if err != nil {
		return err
	}
	return d.storeRun(ctx, tx, id, report)
}
