package rocketmq

import (
	"context"
	"errors"
	"log/slog"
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
	seenAhead     = 256                   // how many messages one note announces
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

func (c *consumer) startReader(ctx, graced context.Context, q remoting.Queue, alone bool) *reader {
	r := &reader{consumer: c, queue: q, progress: progress{moved: timing.NewSignal()}}
	var taking context.Context
	taking, r.stop = context.WithCancel(ctx)
	c.running.Go(func() {
		defer c.changed.Raise()
		defer r.done.Store(true)
		defer r.stop()
		if r.retry(taking, func() error { return r.takeOver(taking, alone) }) == nil {
			r.reading.Store(true)
			c.changed.Raise()
			r.work(ctx, taking)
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
func (r *reader) takeOver(ctx context.Context, alone bool) error {
	for began, pauses := time.Now(), timing.Backoff(); ; {
		if err := r.lock(ctx); err != nil {
			return err
		}
		if r.hasLock() || alone || time.Since(began) > handoverWait {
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
func (r *reader) work(ctx, taking context.Context) {
	holding, release := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { r.keep(holding) })
	r.read(taking, holding)
	grace := time.AfterFunc(handoverGrace, release)
	r.watchers.Wait()
	grace.Stop()
	release()
	keeper.Wait()
}

func (r *reader) read(taking, holding context.Context) {
	for taking.Err() == nil {
		var records []record
		var next int64
		if r.retry(taking, func() (err error) {
			records, next, err = pull(taking, r.conns, r.log, r.queue, r.group.Name, r.progress.next(), true)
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

// pull returns a queue's next records and the offset after them. It logs the messages that the broker no longer has.
func pull(ctx context.Context, client *remoting.Client, log *slog.Logger, q remoting.Queue, group string, offset int64, wait bool) ([]record, int64, error) {
	pulled, err := client.Pull(ctx, q, group, offset, wait)
	if err != nil {
		return nil, offset, err
	}
	records, err := splitRecords(pulled.Records)
	if err != nil {
		return nil, offset, err
	}
	where := []any{"topic", q.Topic, "group", group, "broker", q.Broker, "queue", q.ID, "offset", offset, "continues_at", pulled.Next}
	if missing := pulled.Next - offset - int64(len(records)); missing > 0 {
		log.Error("messages were lost: RocketMQ deleted them before they were read, or an operator moved the group's offset", append(where, "lost", missing)...)
	} else if missing < 0 {
		log.Error("the queue went backwards: RocketMQ lost messages, or an operator moved the group's offset", where...)
	} else if len(records) == 0 {
		err = timing.Sleep(ctx, commitGap) // in case the broker does not hold pulls
	}
	return records, pulled.Next, err
}

// keep commits after acks, and renews the lock. It also repeats the commit, which a restarted broker may have lost.
func (r *reader) keep(ctx context.Context) {
	renew := time.NewTicker(lockEvery)
	defer renew.Stop()
	for timing.Sleep(ctx, commitGap) == nil {
		select {
		case <-r.progress.moved:
		case <-renew.C:
			_ = r.lock(ctx) // the commit reports an outage
		case <-ctx.Done():
			return
		}
		if r.retry(ctx, func() error { return r.commit(ctx) }) != nil {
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

func (r *reader) seenNote() remoting.Queue { return note(r.queue, seenNotes+r.queue.ID) }

// readSeen learns which messages other consumers may have seen.
func (r *reader) readSeen(ctx context.Context) error {
	locked := r.hasLock()
	seen, err := r.conns.Offset(ctx, r.seenNote(), r.group.Name)
	if err != nil {
		return err
	}
	end, err := r.conns.EndOffset(ctx, r.queue)
	if err != nil {
		return err
	}
	r.unseen, r.announced, r.exclusive = max(r.unseen, min(seen, end)), seen, locked
	return nil
}

// announce notes in the broker that the messages before next may be seen, before any of them is.
func (r *reader) announce(ctx context.Context, next int64) error {
	locked := r.hasLock()
	if r.exclusive = r.exclusive && locked; locked && !r.exclusive || next > r.announced {
		before, unseen, exclusive := r.announced, r.unseen, r.exclusive
		if err := r.readSeen(ctx); err != nil {
			return err
		}
		if exclusive && r.announced == before { // the note is still our own
			r.unseen = unseen
		}
	}
	if next <= r.announced {
		return nil
	}
	if err := r.conns.Commit(ctx, r.seenNote(), r.group.Name, next+seenAhead); err != nil {
		return err
	}
	r.announced = next + seenAhead
	return nil
}
