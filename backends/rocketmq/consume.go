package rocketmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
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
	window  *backends.Window
	changed timing.Signal // the group's members, or what the brokers have of it

	running  sync.WaitGroup
	starting atomic.Int32 // the readers that have yet to take their queues over
	lost     atomic.Bool  // a reader has found that its topic, group or offset is gone

	// Only run's goroutine uses these.
	readers  map[remoting.Queue]*reader
	declared []remoting.Queue
	joined   map[string]time.Time // when it last joined on each broker
	beats    map[string]beat      // by member
	lastBeat time.Time
}

func (b *backend) consumer(w *backends.Window) (backends.Session, error) {
	s, err := b.cfg.subscription(w.Subscription)
	return func(ctx context.Context) error {
		c := &consumer{
			backend: b, subscription: s, id: memberPrefix + rand.Text(), changed: timing.NewSignal(),
			log: b.cfg.Logger.With("handler", w.Handler), window: w,
			readers: map[remoting.Queue]*reader{}, joined: map[string]time.Time{},
		}
		options := b.cfg.connection
		options.MembersChanged = c.changed.Raise
		c.conns = remoting.NewClient(options)
		defer c.conns.Close()
		c.run(ctx)
		return nil
	}, err
}

// run lets Consume return when the consumer has its queues, or has found that it must wait for them.
func (c *consumer) run(ctx context.Context) {
	defer time.AfterFunc(handoverWait, c.window.Started).Stop()
	// This context outlives ctx, to pass the last acks on.
	graced, cancel := timing.Grace(ctx, stopGrace)
	defer cancel()
	for ctx.Err() == nil {
		if err := c.balance(ctx, graced); err != nil {
			c.declared, c.beats = nil, nil // an outage silences the peers too
			c.report(ctx, err)
		}
		if c.starting.Load() == 0 || c.declared == nil {
			c.window.Started()
		}
		select {
		case <-c.changed:
		case <-time.After(balanceEvery):
		case <-ctx.Done():
		}
	}
	c.running.Wait()
	for addr := range c.joined {
		_ = c.conns.Leave(graced, addr, c.group.Name, c.id) // closing the connection does the same, a moment later
	}
}

func (c *consumer) report(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, remoting.ErrClosed) {
		c.window.Report(fmt.Errorf("group %q: %w", c.group.Name, err))
	}
}
