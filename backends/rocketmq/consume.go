package rocketmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/logs"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	defaultPrefetch      = 64
	defaultPrefetchBytes = 32 << 20

	balanceEvery = time.Second
	stopGrace    = 3 * time.Second // for the last commits, if the broker is slow
)

// A consumer is one member of a group. It runs a reader for each queue of its part of the topic.
type consumer struct {
	*backend
	subscription
	id      string
	conns   *remoting.Client
	log     *slog.Logger
	trouble *logs.Line
	changed timing.Signal // the group's members, or what the brokers have of it

	out          chan *message.Message
	count, bytes *semaphore.Weighted // of the messages that are not acked
	maxBytes     int
	running      sync.WaitGroup

	// Only run's goroutine uses these.
	readers  map[remoting.Queue]*reader
	declared []remoting.Queue
	members  members
}

// Consume returns when the consumer has its queues, or has found that it must wait for them.
func (b *backend) Consume(ctx context.Context, sub backends.Subscription) (<-chan *message.Message, error) {
	s, err := b.cfg.subscription(sub)
	if err != nil {
		return nil, err
	}
	prefetch, maxBytes := cmp.Or(max(sub.Prefetch, 0), defaultPrefetch), cmp.Or(max(sub.PrefetchBytes, 0), defaultPrefetchBytes)
	c := &consumer{
		backend: b, subscription: s, id: memberPrefix + rand.Text(), changed: timing.NewSignal(),
		log: b.cfg.Logger.With("handler", sub.Handler), out: make(chan *message.Message, prefetch),
		count: semaphore.NewWeighted(int64(prefetch)), bytes: semaphore.NewWeighted(int64(maxBytes)), maxBytes: maxBytes,
		readers: map[remoting.Queue]*reader{},
	}
	c.trouble = logs.NewLine(c.log, slog.LevelWarn, "cannot consume from RocketMQ, and will try again")
	options := b.cfg.connection
	options.MembersChanged = c.changed.Raise
	c.conns = remoting.NewClient(options)

	started := make(chan struct{})
	if err := b.start(func(life context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		c.run(ctx, sync.OnceFunc(func() { close(started) }))
		c.closeChannel(sub.Ordered)
	}); err != nil {
		c.conns.Close()
		return nil, err
	}
	select {
	case <-started:
	case <-time.After(handoverWait):
	}
	return c.out, nil
}

func (c *consumer) run(ctx context.Context, started func()) {
	// This context outlives ctx, to pass the last acks on.
	graced, cancel := timing.Grace(ctx, stopGrace)
	defer cancel()
	for ctx.Err() == nil {
		if err := c.balance(ctx, graced); err != nil {
			c.declared, c.members.beats = nil, nil // an outage silences the peers too
			c.report(ctx, err)
		}
		if len(c.readers) == 0 || c.allReading() || c.declared == nil {
			started()
		}
		select {
		case <-c.changed:
		case <-time.After(balanceEvery):
		case <-ctx.Done():
		}
	}
	started()
	c.running.Wait()
	for addr := range c.members.joined {
		_ = c.conns.Leave(graced, addr, c.group.Name, c.id) // closing the connection does the same, a moment later
	}
	c.conns.Close()
	c.trouble.Flush()
}

func (c *consumer) allReading() bool {
	for _, r := range c.readers {
		if !r.reading.Load() {
			return false
		}
	}
	return true
}

func (c *consumer) report(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, remoting.ErrClosed) {
		c.trouble.Write(slog.String("group", c.group.Name), slog.Any("error", err))
	}
}

// closeChannel takes back the messages that nobody has received. It leaves those of an ordered
// subscription, because a receiver that is still at work could get the message after one that was taken back.
func (c *consumer) closeChannel(ordered bool) {
	for !ordered && len(c.out) > 0 {
		select {
		case <-c.out:
		default:
		}
	}
	close(c.out)
}
