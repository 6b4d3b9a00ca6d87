package queue

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// seriesTime is how long a series may start new rows. After that its key lets others take their turn,
// and what was done is stored. It is short, because a crash repeats the whole series.
const seriesTime = 250 * time.Millisecond

// A series is a lane's holder and the rows that follow it, taken in one claim and finished in one transaction.
//
// Only the holder is leased. That lease covers the followers, because nobody else can lease a row of the
// lane meanwhile. So a follower that does not get its turn is just dropped, with no statement. Before a
// follower is settled in any way but by an ack, the lease moves to it, and it is an ordinary holder.
type series struct {
	consumer *Consumer
	deadline time.Time
	slow     *time.Timer
	moving   *semaphore.Weighted // held while the lease moves
	changed  timing.Signal

	mu   sync.Mutex
	rows []*Delivery // nil before lead; dropped rows are cut off the end
	// The row at lead has the lease. The rows before done are acked, and those before started have been handed out.
	lead, done, started int
	leaseInDoubt        bool // it is moving, so lead may be out of date
	over                bool
}

// beginSeries takes over the followers of a holder that has just been leased.
func (c *Consumer) beginSeries(holder *Delivery) {
	s := &series{
		consumer: c, deadline: time.Now().Add(c.seriesTime), moving: semaphore.NewWeighted(1), changed: timing.NewSignal(),
		rows: append([]*Delivery{holder}, holder.followers...), started: 1,
	}
	for place, d := range s.rows {
		d.series, d.place, d.turn, d.gone = s, place, make(chan struct{}), make(chan struct{})
	}
	c.countFollowers(holder.followers)
	holder.followers = nil
	close(holder.turn)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.slow = time.AfterFunc(2*c.seriesTime, s.showProgress)
}

// showProgress stores what a series has done while one of its rows is slow, so that operators see the row that is running.
func (s *series) showProgress() {
	s.update(func() { s.dropFrom(s.started) })
	_ = s.moveLease(s.consumer.ctx)
}

// Next hands out the row that follows d in its series. It returns nil if there is none, or if the series has had its time.
// The row must wait for its [Delivery.Turn].
func (d *Delivery) Next() (next *Delivery) {
	s := d.series
	if s == nil {
		return nil
	}
	s.update(func() {
		if time.Now().After(s.deadline) {
			s.dropFrom(s.started)
		}
		if s.started < len(s.rows) && !s.over {
			next = s.rows[s.started]
			s.started++
		}
	})
	return next
}

// awaitRoom waits until fewer than that many rows are running. It returns false if the series has no more to start, or ctx has ended.
func (s *series) awaitRoom(ctx context.Context, running int) bool {
	for ctx.Err() == nil {
		s.mu.Lock()
		more, free := !s.over && s.started < len(s.rows), s.started-s.done < running
		s.mu.Unlock()
		if !more || free {
			return more
		}
		_ = s.changed.Wait(ctx)
	}
	s.update(func() { s.dropFrom(s.started) })
	return false
}

var noWait = func() chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}()

// Turn is closed once the earlier rows of the series are acked. If one of them fails, the delivery's context ends instead.
// It works on nil too.
func (d *Delivery) Turn() <-chan struct{} {
	if d == nil || d.series == nil {
		return noWait
	}
	return d.turn
}

// Follows reports whether d comes right after other in a series. Either may be nil.
func (d *Delivery) Follows(other *Delivery) bool {
	return d != nil && d.place > 0 && other != nil && other.series == d.series && other.place == d.place-1
}

// Dropped reports whether the row was given back because its series ended before it. It is false for nil.
func (d *Delivery) Dropped() bool { return d != nil && d.dropped.Load() }

// ack notes that d is done. If that completes the series, it returns the holder, which is then to be finished.
func (s *series) ack(d *Delivery) *Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return nil
	}
	for d.acked = true; s.done < len(s.rows) && s.rows[s.done].acked; {
		if s.done++; s.done < len(s.rows) {
			close(s.rows[s.done].turn)
		}
	}
	s.changed.Raise()
	return s.complete()
}

// update changes the series under its mutex, and has it finished if it is complete after that.
func (s *series) update(change func()) {
	s.mu.Lock()
	change()
	holder := s.complete()
	s.mu.Unlock()
	if holder != nil {
		s.consumer.finishSoon(holder)
	}
}

// complete ends a series whose rows are all acked, and returns its holder with the followers to finish. It needs the mutex.
func (s *series) complete() *Delivery {
	if s.over || s.leaseInDoubt || s.done < len(s.rows) {
		return nil
	}
	s.end()
	s.consumer.length.used(s.done)
	holder := s.rows[s.lead]
	holder.followers = s.rows[s.lead+1:]
	return holder
}

// end needs the mutex.
func (s *series) end() {
	s.over = true
	s.slow.Stop()
}

// dropFrom gives back the rows from that place on. It needs the mutex.
func (s *series) dropFrom(place int) {
	if s.over || place >= len(s.rows) {
		return
	}
	s.consumer.length.cutAt(place)
	dropped := s.rows[place:]
	s.consumer.forget(dropped...)
	for _, d := range dropped {
		if d.dropped.Store(true); d.place < s.started {
			d.lose()
		}
	}
	clear(dropped)
	s.rows = s.rows[:place]
	s.started, s.done = min(s.started, place), min(s.done, place)
	s.changed.Raise()
}

// becomeHolder waits for d's turn, gives it the lease, and gives back the rows after it.
// If the series ends before d, or its lease is lost, d is settled afterwards.
func (d *Delivery) becomeHolder(ctx context.Context) error {
	s := d.series
	if s == nil {
		return nil
	}
	select {
	case <-d.turn:
	default:
		select {
		case <-d.turn:
		case <-d.gone:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.update(func() { s.dropFrom(d.place + 1) })
	return s.moveLease(ctx)
}

// moveLease finishes the rows that are done, and makes the first one that is still running the holder.
// If ctx ends, the move goes on, because the series must learn which of its rows has the lease.
func (s *series) moveLease(ctx context.Context) error {
	if !s.moving.TryAcquire(1) { // Acquire would fail after ctx has ended, even with nothing to do
		if err := s.moving.Acquire(ctx, 1); err != nil {
			return err
		}
	}
	var done []*Delivery
	var next *Delivery
	s.update(func() {
		if !s.over && s.lead < s.done && s.done < s.started {
			done, next, s.leaseInDoubt = s.rows[s.lead:s.done], s.rows[s.done], true
		}
	})
	if next == nil {
		s.moving.Release(1)
		return nil
	}
	moved := make(chan error, 1)
	go func() {
		defer s.moving.Release(1)
		moved <- s.move(done, next)
	}()
	select {
	case err := <-moved:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// move fails only when the consumer has stopped.
func (s *series) move(done []*Delivery, next *Delivery) error {
	c, ours := s.consumer, false
	ctx, cancel := timing.Grace(c.ctx, time.Second) // a stop should not cut off the commit
	defer cancel()
	err := c.db.Persist(ctx, "pass a lease on", func(ctx context.Context, tx *sqldb.Tx) (err error) {
		ours, err = c.passLease(ctx, tx, done, next)
		return err
	})
	s.update(func() {
		switch s.leaseInDoubt = false; {
		case err != nil:
		case ours:
			c.forget(done...)
			clear(done)
			s.lead = next.place
			c.hold(next)
		default:
			s.dropFrom(s.lead)
			s.end()
		}
	})
	return err
}

// passLease reports false, and changes nothing, if a peer has taken the lease.
func (c *Consumer) passLease(ctx context.Context, tx *sqldb.Tx, done []*Delivery, next *Delivery) (bool, error) {
	switch ours, err := c.lockOurs(ctx, tx, []*Delivery{done[0], next}); {
	case err != nil || len(ours) == 0:
		return false, err
	case ours[0] == next: // an earlier try has committed unseen, unless this consumer has claimed the row again
		return !c.holds(next), nil
	}
	if err := c.remove(ctx, tx, done[:1], done[1:]); err != nil {
		return false, err
	}
	if err := tables.Queue.Renew(ctx, tx, sqldb.IDs{next.ID}, c.token, c.cfg.Lease); err != nil {
		return false, err
	}
	if err := tables.Holders.GiveToNext(ctx, tx, next.lane, next.ID); err != nil {
		return false, err
	}
	return true, c.writeReceipts(ctx, tx, done)
}

// close ends the series for a consumer that stops: what was acked is to be finished, and the rest is given back.
func (s *series) close() {
	_ = s.moving.Acquire(context.Background(), 1) // a move ends soon after the consumer stops
	defer s.moving.Release(1)
	s.update(func() { s.dropFrom(max(s.done, s.lead+1)) })
	s.update(s.end)
}
