package amqp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
)

// consumer reads one queue, through as many channels and connections as that takes.
type consumer struct {
	backend   *Backend
	window    *backends.Window
	queue     string
	prefetch  *prefetchWindow
	heldBytes atomic.Int64
	declare   func(context.Context, *connection) error
	// optional makes the consumer declare nothing, and rest instead of trying again if it cannot have the queue.
	optional bool
}

var (
	errCancelled = errors.New("the broker cancelled the consumer, as it does when a queue is deleted")
	errRewind    = errors.New("a message of an ordered subscription was nacked")
	errNotNeeded = errors.New("the queue is not in use")
	errResized   = errors.New("the consumer has changed its prefetch")
)

func (b *Backend) consumer(w *backends.Window) (backends.Session, error) {
	r, err := b.remember(w.Subscription)
	if err != nil {
		return nil, err
	}
	if !r.declared.Load() {
		b.Defer(r.sub)
	}
	c := &consumer{backend: b, queue: r.Name, declare: func(ctx context.Context, _ *connection) error {
		if err := b.restore(ctx, r.sub.Topic); err != nil {
			return err
		}
		return b.CatchUp(ctx, r.sub)
	}}
	return c.attach(w)
}

func (c *consumer) attach(w *backends.Window) (backends.Session, error) {
	c.window, c.prefetch = w, newWindow(min(w.Prefetch, math.MaxUint16), w.PrefetchBytes, w.Ordered)
	return c.session, nil
}

// session does not return the errors of an outage, because the link logs those.
func (c *consumer) session(ctx context.Context) error {
	conn, err := c.backend.consuming.get(ctx) // an ordered consumer needs it too, to declare
	if err == nil && c.window.Ordered {
		link := c.backend.link("consuming " + c.queue)
		defer link.close()
		conn, err = link.get(ctx)
	}
	if err != nil {
		return nil //nolint:nilerr // an outage
	}
	switch err = c.serve(ctx, conn); {
	case errors.Is(err, errNotNeeded), c.optional && (isDenial(err) || isMissing(err)):
		<-ctx.Done()
		return nil
	case errors.Is(err, errResized), conn.IsClosed():
		return nil
	case isDenial(err):
		return denied(err, fmt.Sprintf("read on queue %q", c.queue))
	}
	return fmt.Errorf("queue %q: %w", c.queue, err)
}

// serve consumes on one channel, and on another after each change of the prefetch. It returns why it ended.
func (c *consumer) serve(ctx context.Context, conn *connection) error {
	var retiring sync.WaitGroup // receivers with an earlier prefetch that still have unsettled messages
	defer retiring.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		if !c.optional {
			if err := c.declare(ctx, conn); err != nil {
				return err
			}
		}
		r, err := openReceiver(ctx, conn, c.queue, c.prefetch.size, c.window.Ordered)
		if err == nil {
			r.start(ctx, c.window)
			switch err = c.relay(r); {
			case !errors.Is(err, errResized):
				r.close()
			case c.window.Ordered: // its next receiver must begin where this one ends
				r.retire()
			default:
				retiring.Go(r.retire)
				continue
			}
		}
		if !c.optional && (isMissing(err) || errors.Is(err, errCancelled)) {
			c.backend.noteLoss()
		}
		return err
	}
}

func (c *consumer) relay(r *receiver) error {
	for {
		select {
		case d, open := <-r.deliveries:
			if !open {
				return r.failure()
			}
			if err := c.pass(r, &d); err != nil {
				return err
			}
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
	}
}

// pass delivers the messages of one delivery, which are several if it is a batch.
func (c *consumer) pass(r *receiver, d *amqp091.Delivery) error {
	messages, size := unmarshal(d, c.backend.cfg.MaxPayload), 0
	for _, msg := range messages {
		size += len(msg.Payload)
	}
	before := int(c.heldBytes.Load())
	resized := c.prefetch.note(size, before+size)
	if resized && before > 0 && before+size > c.window.PrefetchBytes { // while it waited for room, the broker would send a whole prefetch more
		r.dropped = append(r.dropped, d.DeliveryTag)
		return errResized
	}
	h := r.track(d.DeliveryTag, len(messages))
	for _, msg := range messages {
		size := int64(len(msg.Payload))
		if !r.share.Deliver(backends.Delivery{
			Message:  msg,
			Offering: func() (first bool) { c.heldBytes.Add(size); return !d.Redelivered },
			Settle:   func(acked bool) { c.heldBytes.Add(-size); r.settle(h, acked) },
		}) {
			return context.Cause(r.ctx)
		}
	}
	if resized {
		return errResized
	}
	return nil
}
