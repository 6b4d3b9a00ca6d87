package amqp

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

// An ack waits this long so that it can be sent with others, unless a quarter of the prefetch is waiting.
const ackLinger = 10 * time.Millisecond

// consumerTag can be fixed because a receiver has its channel to itself.
const consumerTag = "millrace"

// receiver is one consuming channel and its unacknowledged deliveries.
type receiver struct {
	ch         *amqp091.Channel
	cork       *cork
	deliveries <-chan amqp091.Delivery
	closed     chan *amqp091.Error
	prefetch   int
	ordered    bool
	cancelling sync.WaitGroup

	// start sets these.
	ctx      context.Context
	fail     context.CancelCauseFunc
	share    *backends.Share
	flushing sync.WaitGroup
	dropped  []uint64 // the deliveries that no reader got

	urgent  timing.Signal
	linger  *time.Timer
	mu      sync.Mutex
	held    []*held // oldest first
	settled int     // since the last flush
}

// A held delivery is acked once all its messages are, and one nack brings all of them back.
type held struct {
	tag       uint64
	unsettled int
	nacked    bool
}

func openReceiver(ctx context.Context, conn *connection, queue string, prefetch int, ordered bool) (*receiver, error) {
	r := &receiver{cork: conn.cork, prefetch: prefetch, ordered: ordered, urgent: timing.NewSignal(), linger: time.NewTimer(ackLinger)}
	return r, awaitOrUndo(ctx, func() error { return r.open(conn, queue) }, func() {
		if r.ch != nil && !ordered {
			closeChannel(r.ch)
		}
	})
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

// start gives the receiver a share of the window, and passes acks on until it closes.
func (r *receiver) start(ctx context.Context, w *backends.Window) {
	r.ctx, r.fail = context.WithCancelCause(ctx)
	r.share = w.Open(r.ctx)
	r.flushing.Go(func() { r.fail(r.flushOften()) })
}

// failure says why the deliveries ended.
func (r *receiver) failure() error {
	if !r.ch.IsClosed() {
		return errCancelled
	}
	<-r.ctx.Done()
	return context.Cause(r.ctx)
}

func (r *receiver) track(tag uint64, messages int) *held {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = append(r.held, &held{tag: tag, unsettled: messages})
	return r.held[len(r.held)-1]
}

func (r *receiver) settle(h *held, acked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h.unsettled, h.nacked = h.unsettled-1, h.nacked || !acked; h.unsettled == 0 {
		if r.settled++; r.settled > r.prefetch/4 {
			r.urgent.Raise()
		} else if r.settled == 1 {
			r.linger.Reset(ackLinger)
		}
	}
}

func (r *receiver) flushOften() (err error) {
	for err == nil {
		select {
		case <-r.urgent:
			err = r.flush()
		case <-r.linger.C:
			err = r.flush()
		case reason := <-r.closed:
			return cmp.Or(reason, amqp091.ErrClosed)
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	return err
}

// flush tells the broker of every ack and nack given so far.
func (r *receiver) flush() (err error) {
	var upTo uint64 // one frame acks everything up to this tag
	var acks, nacks []uint64
	gap := false
	r.mu.Lock()
	r.settled, r.held = 0, slices.DeleteFunc(r.held, func(h *held) bool {
		switch {
		case h.unsettled > 0 || h.nacked && r.ctx.Err() != nil: // closing returns it anyway
			gap = true
			return false
		case h.nacked && r.ordered:
			gap, err = true, errRewind
			return false
		case h.nacked:
			gap, nacks = true, append(nacks, h.tag)
		case gap:
			acks = append(acks, h.tag)
		default:
			upTo = h.tag
		}
		return true
	})
	r.mu.Unlock()
	return cmp.Or(err, r.answer(upTo, acks, nacks))
}

func (r *receiver) answer(upTo uint64, acks, nacks []uint64) error {
	return r.cork.hold(func() (err error) {
		if upTo > 0 {
			err = r.ch.Ack(upTo, true)
		}
		for _, tag := range acks {
			err = cmp.Or(err, r.ch.Ack(tag, false))
		}
		for _, tag := range nacks {
			err = cmp.Or(err, r.ch.Nack(tag, false, true))
		}
		return err
	})
}

// retire lets the messages that were handed out be settled, and then closes the receiver. Further
// deliveries are dropped from memory, and go back to the broker.
func (r *receiver) retire() {
	defer r.close()
	drain := func() { // it ends with the consumer, the channel or the connection
		for d := range r.deliveries {
			r.dropped = append(r.dropped, d.DeliveryTag)
		}
	}
	if r.ordered { // a cancel would make another consumer active, whose messages would overtake ours
		go drain()
	} else {
		r.cancelling.Go(func() {
			_ = r.ch.Cancel(consumerTag, false) // it fails only with the channel
			drain()
			_ = r.answer(0, nil, r.dropped) // now, without waiting for a slow handler
		})
	}
	r.share.Close(math.MaxInt64)
}

// close passes on the acks given so far, and gives the other messages back.
func (r *receiver) close() {
	r.fail(nil)
	r.share.Close(0)
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	// An ack that does not get through means a redelivery, which is allowed.
	_ = await(ctx, func() error {
		if !r.ordered {
			defer closeChannel(r.ch)
			defer r.cancelling.Wait() // the broker drops the whole connection if a cancel comes after the channel's close
		}
		r.flushing.Wait()
		return r.flush()
	})
}
