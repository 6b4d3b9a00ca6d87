package rocketmq

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	handoverGrace = time.Second     // for the acks of a queue that moves to another consumer
	handoverWait  = 3 * time.Second // for that consumer's lock
	lockEvery     = 5 * time.Second
	lockTrusted   = 30 * time.Second      // half of the time for which a broker keeps it
	commitGap     = 10 * time.Millisecond // between two commits of one queue
)

var errNoOffset = errors.New("the group has no offset in a queue")

// A reader delivers one queue's messages in order, from the committed offset on.
//
// Every reader starts at a message whose predecessors are all acked. So even if two read a queue at
// once, each message first arrives in order, and only copies come late. The queue's lock just avoids
// those copies, and a reader does not wait the 60 s for which the broker keeps the lock of a dead one.
type reader struct {
	*consumer
	queue remoting.Queue
	stop  context.CancelFunc

	reading, lost, done atomic.Bool
	lockedAt            atomic.Pointer[time.Time] // nil without the lock
	progress            progress
	watchers            sync.WaitGroup

	// Only read's goroutine uses these.
	unseen    int64 // no consumer has seen the messages from here on, as far as we know
	announced int64 // the value of the queue's note
	exclusive bool  // unseen was read under the lock, and the lock has been held since
}

func (c *consumer) startReader(ctx, graced context.Context, q remoting.Queue, wait bool) *reader {
	r := &reader{consumer: c, queue: q, progress: progress{moved: timing.NewSignal()}}
	var taking context.Context
	taking, r.stop = context.WithCancel(ctx)
	c.running.Go(func() {
		defer c.changed.Raise()
		defer r.done.Store(true)
		defer r.stop()
		if r.retry(taking, func() error { return r.takeOver(taking, graced, wait) }) == nil {
			r.reading.Store(true)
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
		if errors.Is(err, errNoOffset) || remoting.HasCode(err, remoting.NoSuchTopic, remoting.NoSuchGroup) {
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
	offset, err := r.conns.Offset(ctx, r.queue, r.group.Name)
	if err != nil {
		return err
	}
	if offset < 0 {
		return errNoOffset
	}
	r.progress.skipTo(offset)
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
	holding, release := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { r.keep(holding, graced) })
	r.read(taking, holding)
	grace := time.AfterFunc(handoverGrace, release)
	r.watchers.Wait()
	grace.Stop()
	release()
	keeper.Wait()
}

func (r *reader) read(taking, holding context.Context) {
	source := puller{client: r.conns, log: r.log, queue: r.queue, group: r.group.Name}
	for taking.Err() == nil {
		var records []record
		var next int64
		if r.retry(taking, func() (err error) {
			records, next, err = source.pull(taking, r.progress.next())
			if err == nil && len(records) > 0 {
				err = r.announce(taking, next)
			}
			return err
		}) != nil {
			return
		}
		for _, record := range records {
			if r.deliver(taking, holding, record) != nil {
				return
			}
		}
		r.progress.skipTo(next)
	}
}

// keep commits after acks, and renews the lock. It also repeats the commit, which a restarted broker may have lost.
// A request under way ends only with graced, because the broker could apply an abandoned one after the reader's last.
func (r *reader) keep(ctx, graced context.Context) {
	renew := time.NewTicker(lockEvery)
	defer renew.Stop()
	for timing.Sleep(ctx, commitGap) == nil {
		select {
		case <-r.progress.moved:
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
	return r.conns.Commit(ctx, r.queue, r.group.Name, r.progress.acked())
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
