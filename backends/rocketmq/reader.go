package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/offsets"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	handoverGrace = time.Second     // for the acks of a queue that moves to another consumer
	handoverWait  = 3 * time.Second // for that consumer's lock
	lockEvery     = 5 * time.Second
	lockTrusted   = 30 * time.Second      // half of the time for which a broker keeps it
	commitGap     = 20 * time.Millisecond // between two commits of one queue
)

// A reader delivers one queue's messages in order, from the committed offset on.
//
// Every reader starts at a message whose predecessors are all acked. So even if two read a queue at
// once, each message first arrives in order, and only copies come late. The queue's lock just avoids
// those copies, and a reader does not wait the 60 s for which the broker keeps the lock of a dead one.
type reader struct {
	*consumer
	queue remoting.Queue
	stop  context.CancelFunc

	done          atomic.Bool
	lockedAt      atomic.Pointer[time.Time] // nil without the lock
	due, advanced timing.Signal             // the offset has moved: for the commit, and for a reader that waits

	cursorMu sync.Mutex
	cursor   offsets.Cursor
	asOf     int64 // see [position]

	commits int // they run one at a time

	// Only read's goroutine uses these.
	source    puller
	unseen    int64 // no consumer has seen the messages from here on, as far as we know
	announced int64 // the value of the queue's note
	exclusive bool  // unseen was read under the lock, and the lock has been held since
}

func (c *consumer) startReader(ctx, graced context.Context, q remoting.Queue, wait bool) *reader {
	r := &reader{consumer: c, queue: q, due: timing.NewSignal(), advanced: timing.NewSignal()}
	r.source = puller{client: c.conns, log: c.log, queue: q, group: c.group.Name}
	var taking context.Context
	taking, r.stop = context.WithCancel(ctx)
	c.starting.Add(1)
	c.running.Go(func() {
		defer c.changed.Raise()
		defer r.done.Store(true)
		defer r.stop()
		err := r.retry(taking, func() error { return r.takeOver(taking, graced, wait) })
		if c.starting.Add(-1); err == nil {
			c.changed.Raise()
			r.work(ctx, taking, graced)
			r.leaveNotes(graced)
		}
		_ = c.conns.Unlock(graced, q, c.group.Name, c.id) // otherwise it expires
	})
	return r
}

func (r *reader) retry(ctx context.Context, try func() error) error {
	return timing.Retry(ctx, try, func(err error) {
		if errors.Is(err, errNotRegistered) || remoting.HasCode(err, remoting.NoSuchTopic, remoting.NoSuchGroup) {
			r.lost.Store(true)
		}
		r.report(ctx, err)
	})
}

// takeOver gives the last reader time to commit, and finds where to start.
func (r *reader) takeOver(ctx, graced context.Context, wait bool) error {
	for began, pauses := time.Now(), timing.Backoff(); ; {
		if err := r.lock(graced); err != nil {
			return err
		}
		if r.hasLock() || !wait || time.Since(began) > handoverWait {
			break
		}
		if err := timing.Sleep(ctx, min(pauses.NextBackOff(), 200*time.Millisecond)); err != nil {
			return err
		}
	}
	start, err := r.loadStart(ctx, r.subscription)
	if err != nil {
		return err
	}
	saved, err := r.conns.Offset(ctx, r.queue, r.group.Name)
	if err != nil {
		return err
	}
	at, err := r.resume(ctx, r.subscription, r.queue, start)
	if err == nil && at.offset < saved {
		r.source.logJump(wentBackwards, saved, at.offset)
	}
	if err == nil && r.transient {
		at, err = r.skipOld(ctx, r.queue, at)
	}
	if err != nil {
		return err
	}
	r.move(func(c *offsets.Cursor) {
		*c, r.asOf = offsets.Cursor{Set: offsets.Set{Offset: at.offset}, Next: at.offset}, at.asOf
	})
	return r.readSeen(ctx)
}

func (r *reader) lock(ctx context.Context) error {
	asked := time.Now()
	locked, err := r.conns.Lock(ctx, r.queue, r.group.Name, r.id)
	if locked {
		r.lockedAt.Store(&asked)
	} else {
		r.lockedAt.Store(nil)
	}
	return err
}

func (r *reader) hasLock() bool {
	at := r.lockedAt.Load()
	return at != nil && time.Since(*at) < lockTrusted
}

// work reads until taking ends. The messages that it has delivered stay valid a little longer, unless ctx has ended too.
func (r *reader) work(ctx, taking, graced context.Context) {
	keeping, stopKeeping := context.WithCancel(ctx)
	share := r.window.Open(ctx)
	var workers sync.WaitGroup
	workers.Go(func() { r.keep(keeping, graced) })
	workers.Go(func() { r.read(taking, share) })
	<-taking.Done()
	share.Close(handoverGrace)
	stopKeeping()
	workers.Wait()
}

// move changes the cursor.
func (r *reader) move(change func(*offsets.Cursor)) {
	r.cursorMu.Lock()
	defer r.cursorMu.Unlock()
	before := r.cursor.Offset
	if change(&r.cursor); r.cursor.Offset != before {
		r.due.Raise()
		r.advanced.Raise()
	}
}

// place returns the position before which every message is acked, and the one to pull from.
func (r *reader) place() (acked, next position) {
	r.cursorMu.Lock()
	defer r.cursorMu.Unlock()
	return position{r.cursor.Offset, r.asOf}, position{r.cursor.Next, r.asOf}
}

func (r *reader) read(taking context.Context, share *backends.Share) {
	for taking.Err() == nil {
		var records []remoting.Record
		var next position
		_, from := r.place()
		if r.retry(taking, func() (err error) {
			records, next, err = r.source.pull(taking, from)
			if err == nil && len(records) > 0 {
				err = r.announce(taking, next.offset)
			}
			return err
		}) != nil {
			return
		}
		if next.offset < from.offset { // other messages may have these offsets now
			r.unseen, r.exclusive = 0, false
		}
		r.move(func(*offsets.Cursor) { r.asOf = next.asOf })
		for _, record := range records {
			if r.awaitOldest(taking, record.Offset) != nil || !r.deliver(share, record) {
				return
			}
		}
		r.move(func(c *offsets.Cursor) { c.MoveTo(next.offset) })
	}
}

// deliver repeats a nacked message from memory, so RocketMQ's retry topic counts no attempts.
func (r *reader) deliver(share *backends.Share, record remoting.Record) bool {
	var ticket offsets.Ticket
	return share.Deliver(backends.Delivery{
		Message: decode(record, r.queue, r.cfg.MaxPayload), Repeat: true,
		Offering: func() (first bool) {
			first = r.exclusive && record.Offset >= r.unseen && r.hasLock()
			r.unseen = max(r.unseen, record.Offset+1)
			r.move(func(c *offsets.Cursor) { ticket = c.Deliver(record.Offset) })
			return first
		},
		Settle: func(acked bool) {
			if acked {
				r.move(func(c *offsets.Cursor) { c.Ack(ticket) })
			}
		},
	})
}

// awaitOldest bounds how many acked messages would come again after a crash, behind one that is not acked.
func (r *reader) awaitOldest(ctx context.Context, offset int64) error {
	for warned := false; ; warned = true {
		acked, next := r.place()
		oldest := acked.offset
		if acked == next || offset-oldest < r.cfg.maxAhead {
			return nil
		}
		if !warned {
			r.report(ctx, fmt.Errorf("queue %d waits for the ack of offset %d, which is %d messages behind", r.queue.ID, oldest, offset-oldest))
		}
		if err := r.advanced.Wait(ctx); err != nil {
			return err
		}
	}
}

// keep commits after acks, and renews the lock. It also repeats the commit, which a restarted broker may have lost.
// A request under way ends only with graced, because the broker could apply an abandoned one after the reader's last.
func (r *reader) keep(ctx, graced context.Context) {
	renew := time.NewTicker(lockEvery)
	defer renew.Stop()
	for timing.Sleep(ctx, commitGap) == nil {
		select {
		case <-r.due:
		case <-renew.C:
			_ = r.lock(graced) // the commit reports an outage
		case <-ctx.Done():
			return
		}
		if r.retry(ctx, func() error { return r.commit(graced) }) != nil {
			return
		}
	}
}

func (r *reader) commit(ctx context.Context) error {
	acked, _ := r.place()
	err := acked.save(ctx, r.conns, r.queue, r.group.Name, r.commits)
	if err == nil {
		r.commits++
	}
	return err
}

// leaveNotes tells the next reader exactly where this one has stopped.
func (r *reader) leaveNotes(ctx context.Context) {
	if err := r.commit(ctx); err != nil {
		r.log.Warn("cannot pass the last acks on to RocketMQ, so their messages may come again", "group", r.group.Name, "error", err)
	} else if r.exclusive && r.hasLock() && r.unseen < r.announced {
		// If a reader without the lock has written the note since, it must stay.
		if seen, err := r.conns.Offset(ctx, r.seenNote(), r.group.Name); err == nil && seen == r.announced {
			_ = r.conns.Commit(ctx, r.seenNote(), r.group.Name, r.unseen) // a note that is too high is safe
		}
	}
}
