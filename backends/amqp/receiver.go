package amqp

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

// An ack waits this long so that it can be sent with others, unless a quarter of the prefetch is waiting.
const ackLinger = 10 * time.Millisecond

// consumerTag can be fixed because a receiver has its channel to itself.
const consumerTag = "millrace"

// receiver is one consuming channel and its unacknowledged deliveries. One goroutine uses it.
type receiver struct {
	ch         *amqp091.Channel
	cork       *cork
	deliveries <-chan amqp091.Delivery
	closed     chan *amqp091.Error
	prefetch   int
	ordered    bool
	cancelling sync.WaitGroup

	held      []*held // oldest first
	heldBytes int
	settled   atomic.Int64 // how many messages were settled since the last flush
	wake      timing.Signal
	linger    *time.Timer
	lingering bool
	worked    bool // a message has been acked
}

type held struct {
	tag      uint64
	size     int
	messages message.Messages // several, if the delivery is a batch
	cancel   context.CancelFunc
	// answered is set soon after the ack or nack. Reading it is far quicker than looking at the message.
	answered atomic.Bool
}

func openReceiver(ctx context.Context, conn *connection, queue string, prefetch int, ordered bool) (*receiver, error) {
	r := &receiver{cork: conn.cork, prefetch: prefetch, ordered: ordered, wake: timing.NewSignal(), linger: time.NewTimer(ackLinger)}
	opened := make(chan error)
	go func() {
		err := r.open(conn, queue)
		select {
		case opened <- err:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		if r.ch != nil && !ordered {
			closeChannel(r.ch)
		}
	}()
	select {
	case err := <-opened:
		return r, err
	case <-ctx.Done():
		return nil, noAnswer(ctx)
	}
}

func (r *receiver) open(conn *connection, queue string) (err error) {
	if r.ch, err = conn.Channel(); err != nil {
		return err
	}
	r.closed = r.ch.NotifyClose(make(chan *amqp091.Error, 1))
	if err := r.ch.Qos(r.prefetch, 0, false); err != nil {
		return err
	}
	r.deliveries, err = r.ch.Consume(queue, consumerTag, false, false, false, false, nil)
	return err
}

// failure says why the deliveries ended.
func (r *receiver) failure(ctx context.Context) error {
	if !r.ch.IsClosed() {
		return errCancelled
	}
	select {
	case reason := <-r.closed:
		return cmp.Or(reason, amqp091.ErrClosed)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// track makes the acks of a delivery's messages, or a nack, wake the receiver. It returns their size.
func (r *receiver) track(ctx context.Context, d *amqp091.Delivery, messages message.Messages) (size int) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // close cancels these contexts, newest first
	if !d.Redelivered {
		ctx = backends.WithFirstDelivery(ctx)
	}
	for _, msg := range messages {
		msg.SetContext(ctx)
		size += len(msg.Payload)
	}
	h := &held{tag: d.DeliveryTag, size: size, messages: messages, cancel: cancel}
	r.held = append(r.held, h)
	r.heldBytes += size
	go func() {
		for _, msg := range messages {
			select {
			case <-msg.Acked():
			case <-msg.Nacked():
			case <-ctx.Done():
				return
			}
		}
		h.answered.Store(true)
		if n := r.settled.Add(1); n == 1 || r.isUrgent(n) {
			r.wake.Raise()
		}
	}()
	return size
}

func (r *receiver) isUrgent(settled int64) bool { return settled > int64(r.prefetch/4) }

func (r *receiver) noteSettled() error {
	if r.isUrgent(r.settled.Load()) {
		return r.flush()
	}
	if !r.lingering {
		r.lingering = true
		r.linger.Reset(ackLinger)
	}
	return nil
}

// flush tells the broker of every ack and nack given so far.
func (r *receiver) flush() error {
	r.linger.Stop()
	r.lingering = false
	r.settled.Store(0)
	var batch ackBatch
	r.held = slices.DeleteFunc(r.held, func(h *held) bool {
		if !h.answered.Load() {
			batch.gap = true
			return false
		}
		settled := batch.add(h, r.ordered)
		if settled {
			r.heldBytes -= h.size
			h.cancel()
		}
		return settled
	})
	r.worked = r.worked || batch.upTo > 0 || len(batch.acks) > 0
	return r.cork.hold(func() error { return batch.send(r.ch) })
}

// retire lets the messages that were handed out be settled, and then closes the receiver. Further
// deliveries are dropped from memory, and go back to the broker.
func (r *receiver) retire(ctx context.Context) {
	defer r.close(ctx)
	// Cancelling an ordered consumer would make another one active, whose messages would overtake ours.
	if !r.ordered {
		r.cancelling.Go(func() { _ = r.ch.Cancel(consumerTag, false) })
	}
	var dropped []uint64
	for err := r.flush(); err == nil && len(r.held) > 0; {
		select {
		case d, open := <-r.deliveries:
			if open {
				dropped = append(dropped, d.DeliveryTag)
			} else if r.deliveries = nil; !r.ordered { // give them back now, without waiting for a slow handler
				err = (&ackBatch{nacks: dropped}).send(r.ch)
			}
		case <-r.wake:
			err = r.flush()
		case <-r.closed: //nolint:errcheck // the caller opens a new channel, whatever closed this one
			return
		case <-ctx.Done():
			return
		}
	}
}

// close passes on the acks given so far, and gives the other messages back.
func (r *receiver) close(ctx context.Context) {
	r.linger.Stop()
	var batch ackBatch
	for _, h := range r.held {
		batch.add(h, r.ordered)
	}
	batch.nacks = nil // closing returns them anyway
	// Newest first, so that a reader who skips cancelled messages never takes one after a gap.
	for _, h := range slices.Backward(r.held) {
		h.cancel()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	// An ack that does not get through means a redelivery, which is allowed.
	_ = await(ctx, func() error {
		if !r.ordered {
			defer closeChannel(r.ch)
			defer r.cancelling.Wait() // the broker drops the whole connection if a cancel comes after the channel's close
		}
		return batch.send(r.ch)
	})
}
