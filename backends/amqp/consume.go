package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const defaultPrefetch = 64

// Consume delivers the subscription's messages through a channel that buffers the whole prefetch,
// which is 64 by default and 65,535 at most. A message's context ends once it is settled, or when its
// AMQP channel dies and the broker takes it back. With PrefetchBytes, which has no default, it
// takes fewer messages at once while they are large.
//
// An ordered subscription has a connection of its own. Only closing that gives messages back in
// order, so a nack makes all its unacknowledged messages come again.
func (b *Backend) Consume(ctx context.Context, sub backends.Subscription) (<-chan *message.Message, error) {
	r, err := b.remember(sub)
	if err != nil {
		return nil, err
	}
	prefetch := min(cmp.Or(max(sub.Prefetch, 0), defaultPrefetch), math.MaxUint16)
	c := &consumer[*message.Message]{
		backend: b, queue: r.Name, ordered: sub.Ordered,
		out: make(chan *message.Message, prefetch), window: newWindow(prefetch, sub.PrefetchBytes, sub.Ordered), nack: (*message.Message).Nack,
		wrap: func(_ *amqp091.Delivery, msg *message.Message) *message.Message { return msg },
		declare: func(ctx context.Context, conn *connection) error {
			return b.topology.restoreFor(ctx, conn, r)
		},
	}
	return c.start(ctx)
}

// consumer reads one queue, through as many channels and connections as that takes.
type consumer[T any] struct {
	backend  *Backend
	queue    string
	ordered  bool
	out      chan T // its capacity is the prefetch
	window   *prefetchWindow
	retiring sync.WaitGroup // receivers with an earlier prefetch that still have unsettled messages
	nack     func(T) bool
	wrap     func(*amqp091.Delivery, *message.Message) T
	declare  func(context.Context, *connection) error
	// optional makes the consumer end, instead of trying again, if it cannot have the queue.
	optional bool
}

var (
	errCancelled = errors.New("the broker cancelled the consumer, as it does when a queue is deleted")
	errRewind    = errors.New("a message of an ordered subscription was nacked")
	errNotNeeded = errors.New("the queue is not in use")
	errResized   = errors.New("the consumer has changed its prefetch")
)

func (c *consumer[T]) start(ctx context.Context) (<-chan T, error) {
	if err := c.backend.start(ctx, c.run); err != nil {
		return nil, err
	}
	return c.out, nil
}

func (c *consumer[T]) run(ctx context.Context) {
	defer close(c.out)
	defer c.retiring.Wait()
	link := c.backend.consuming
	if c.ordered {
		link = c.backend.dialer.link("consuming " + c.queue)
		defer link.close()
	}
	pauses := timing.Backoff()
	var logged string
	for ctx.Err() == nil {
		conn, err := link.get(ctx)
		if err == nil {
			began := time.Now()
			var worked bool
			if worked, err = c.serve(ctx, conn); worked || time.Since(began) > callTimeout {
				pauses.Reset()
				logged = ""
			}
			if errors.Is(err, errNotNeeded) || c.optional && (isDenial(err) || isMissing(err)) {
				return
			}
			if isDenial(err) {
				err = denied(err, fmt.Sprintf("read on queue %q", c.queue))
			}
			// The dialer logs outages.
			if ctx.Err() == nil && !errors.Is(err, errResized) && !conn.IsClosed() && err.Error() != logged {
				logged = err.Error()
				c.backend.cfg.Logger.Warn("consuming is interrupted; trying until it resumes", "queue", c.queue, "error", err)
			}
			if c.ordered {
				conn.close()
			}
		}
		switch {
		case errors.Is(err, backends.ErrDenied): // it takes a person to end this, and the broker logs each try
			_ = timing.Sleep(ctx, tendEvery)
		case !errors.Is(err, errResized):
			_ = timing.Sleep(ctx, pauses.NextBackOff())
		}
	}
}

// serve consumes on one channel. It reports whether any message was acked, and why it ended.
func (c *consumer[T]) serve(ctx context.Context, conn *connection) (worked bool, err error) {
	if err := c.declare(ctx, conn); err != nil {
		return false, err
	}
	r, err := openReceiver(ctx, conn, c.queue, c.window.size, c.ordered)
	if err == nil {
		if err = c.relay(ctx, r); errors.Is(err, errResized) {
			// The next receiver of an ordered consumer must begin where this one ends.
			if c.ordered {
				r.retire(ctx)
			} else {
				c.retiring.Go(func() { r.retire(ctx) })
			}
			return true, err
		}
		r.close(ctx)
		c.dropBuffered()
		worked = r.worked
	}
	if !c.optional && (isMissing(err) || errors.Is(err, errCancelled)) {
		c.backend.topology.noteLoss()
	}
	return worked, err
}

func (c *consumer[T]) relay(ctx context.Context, r *receiver) error {
	for {
		var err error
		select {
		case d, open := <-r.deliveries:
			if !open {
				return r.failure(ctx)
			}
			messages := unmarshal(&d, c.backend.cfg.MaxPayload)
			size := r.track(ctx, &d, messages)
			for _, msg := range messages {
				if err := c.pass(ctx, r, c.wrap(&d, msg)); err != nil {
					return err
				}
			}
			if c.window.note(size, r.heldBytes) {
				return errResized
			}
		case <-r.wake:
			err = r.noteSettled()
		case <-r.linger.C:
			err = r.flush()
		case <-ctx.Done():
			return ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// pass goes on sending acks while it waits, because a batch can have more messages than the channel has room for.
func (c *consumer[T]) pass(ctx context.Context, r *receiver, item T) (err error) {
	for err == nil {
		select {
		case c.out <- item:
			return nil
		case <-r.wake:
			err = r.noteSettled()
		case <-r.linger.C:
			err = r.flush()
		case reason := <-r.closed:
			return cmp.Or(reason, amqp091.ErrClosed)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// dropBuffered removes from the buffer the messages that the broker has taken back.
// It leaves an ordered buffer alone: the reader takes from it at the same time, and would see gaps.
func (c *consumer[T]) dropBuffered() {
	for !c.ordered {
		select {
		case dropped := <-c.out:
			c.nack(dropped) // it may belong to a retiring receiver, whose channel is still open
		default:
			return
		}
	}
}
