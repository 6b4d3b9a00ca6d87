package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	ackGap    = 4 * time.Millisecond   // how long an ack waits for others
	lookEvery = 500 * time.Millisecond // for entries that a peer has left
	stopGrace = 2 * time.Second
)

// The modes of a step. Besides reading, it can renew the consumer's hold on its entries, or give them all back.
const read, renew, leave = "read", "renew", "leave"

// A consumer is one member of a group. One goroutine makes all its steps, so it always knows what Redis has given it.
type consumer struct {
	*backend
	target
	name        string
	lease       time.Duration
	ordered     bool
	held, bytes int // of the entries that it has not settled in Redis

	mu          sync.Mutex
	acks, nacks []entry
}

func (b *backend) consumer(w *backends.Window) (backends.Session, error) {
	t, err := b.target(w.Subscription)
	c := &consumer{backend: b, target: t, name: "millrace-" + rand.Text(), lease: b.cfg.Lease, ordered: w.Ordered}
	return func(ctx context.Context) error {
		// A step that is abandoned may still take entries, which would then wait for the lease.
		graced, cancel := timing.Grace(ctx, stopGrace)
		defer cancel()
		err := b.CatchUp(ctx, w.Subscription)
		if err == nil {
			_, _, err = c.step(graced, leave, 0, 0) // in case the last session could not
		}
		if err == nil {
			err = c.serve(ctx, graced, w)
			if _, _, failed := c.step(graced, leave, 0, 0); err == nil && failed != nil {
				w.Report(failed)
			}
		}
		if goredis.HasErrorPrefix(err, "NOGROUP") || errors.Is(err, errUnfit) {
			b.lost(t.stream)
			b.Defer(w.Subscription)
		}
		return err
	}, err
}

func (c *consumer) serve(ctx, graced context.Context, w *backends.Window) error {
	var delivering sync.WaitGroup
	defer delivering.Wait()
	share := w.Open(ctx)
	defer share.Close(0)
	fetched, settled, half := make(chan entry, w.Prefetch), timing.NewSignal(), timing.NewSignal()
	defer close(fetched)
	delivering.Go(func() { // apart from the steps, because a large message can wait long for room
		for e := range fetched {
			share.Deliver(backends.Delivery{Message: e.msg, Offering: func() bool { return e.first }, Settle: func(acked bool) {
				if settled.Raise(); 2*c.settle(e, acked) >= w.Prefetch {
					half.Raise()
				}
			}})
		}
	})

	var arrival <-chan error
	for renewed := time.Now(); ctx.Err() == nil; {
		mode := read
		if time.Since(renewed) > c.lease/4 {
			mode, renewed = renew, time.Now()
		}
		entries, last, err := c.step(graced, mode, w.Prefetch, w.PrefetchBytes)
		if err != nil {
			return err
		}
		for _, e := range entries {
			fetched <- e
		}
		if arrival == nil && last != "" && c.held < w.Prefetch && c.bytes < w.PrefetchBytes {
			arrival = c.watch(ctx, last)
		}
		due := time.NewTimer(min(lookEvery, c.lease/4))
		for first, waiting := settled, true; waiting; {
			waiting = false
			select {
			case <-first:
				first, waiting = nil, true
				due.Reset(ackGap)
			case err := <-arrival:
				if arrival = nil; err != nil && !errors.Is(err, goredis.Nil) && ctx.Err() == nil {
					return explain(err)
				}
			case <-half:
			case <-due.C:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

// watch reports when the stream has an entry after last, because a script cannot wait.
func (c *consumer) watch(ctx context.Context, last string) <-chan error {
	arrival := make(chan error, 1)
	go func() {
		arrival <- c.client.XRead(ctx, &goredis.XReadArgs{Streams: []string{c.stream.Name, last}, Count: 1, Block: 2 * time.Second}).Err()
	}()
	return arrival
}

// settle returns how many entries wait for the next step.
func (c *consumer) settle(e entry, acked bool) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.msg = nil; acked {
		c.acks = append(c.acks, e)
	} else {
		c.nacks = append(c.nacks, e)
	}
	return len(c.acks) + len(c.nacks)
}

// step passes on the acks and nacks, and takes entries until the consumer holds count of them, or that many bytes.
func (c *consumer) step(ctx context.Context, mode string, count, bytes int) (entries []entry, last string, _ error) {
	c.mu.Lock()
	acks, nacks := c.acks, c.nacks
	c.mu.Unlock()
	var ids []any
	for _, e := range slices.Concat(acks, nacks) {
		ids, c.held, c.bytes = append(ids, e.id), c.held-1, c.bytes-e.size
	}
	reply, err := c.run(ctx, stepScript, c.target, append([]any{
		c.name, c.lease.Milliseconds(), c.ordered, mode, c.held, min(count-c.held, callEntries, count), min(bytes-c.bytes, callBytes), len(acks),
	}, ids...)...).Slice()
	if mode == leave {
		c.held, c.bytes = 0, 0
	}
	if err != nil { // the next step is a leave, and has these acks again
		return nil, "", err
	}
	c.mu.Lock()
	c.acks, c.nacks = c.acks[len(acks):], c.nacks[len(nacks):]
	c.mu.Unlock()

	last, _ = reply[0].(string)
	again, _ := reply[1].(int64)
	found, _ := reply[2].([]any)
	for i, fields := range found {
		e := toEntry(c.stream.Name, fields)
		e.first = int64(i) >= again
		entries, c.held, c.bytes = append(entries, e), c.held+1, c.bytes+e.size
	}
	return entries, last, nil
}
