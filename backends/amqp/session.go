package amqp

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

// An ack waits this long for its neighbours, unless a good part of the prefetch is waiting too.
const ackLinger = 10 * time.Millisecond

// consumerTag can be fixed because a session has its channel to itself.
const consumerTag = "millrace"

// session is one consuming channel and its unacknowledged deliveries. One goroutine uses it.
type session struct {
	ch         *amqp091.Channel
	cork       *cork
	deliveries <-chan amqp091.Delivery
	closed     chan *amqp091.Error
	prefetch   int
	ordered    bool

	held      []*held // oldest first
	heldBytes int
	settled   atomic.Int64 // how many messages were settled since the last flush
	wake      timing.Signal
	linger    *time.Timer
	lingering bool
	worked    bool // a message has been acked
}

type held struct {
	tag    uint64
	size   int
	msg    *message.Message
	cancel context.CancelFunc
}

func openSession(ctx context.Context, conn *connection, queue string, prefetch int, ordered bool) (*session, error) {
	s := &session{cork: conn.cork, prefetch: prefetch, ordered: ordered, wake: timing.NewSignal(), linger: time.NewTimer(ackLinger)}
	opened := make(chan error)
	go func() {
		err := s.open(conn, queue)
		select {
		case opened <- err:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		if s.ch != nil && !ordered {
			closeChannel(s.ch)
		}
	}()
	select {
	case err := <-opened:
		return s, err
	case <-ctx.Done():
		return nil, noAnswer(ctx)
	}
}

func (s *session) open(conn *connection, queue string) (err error) {
	if s.ch, err = conn.Channel(); err != nil {
		return err
	}
	s.closed = s.ch.NotifyClose(make(chan *amqp091.Error, 1))
	if err := s.ch.Qos(s.prefetch, 0, false); err != nil {
		return err
	}
	s.deliveries, err = s.ch.Consume(queue, consumerTag, false, false, false, false, nil)
	return err
}

// failure says why the deliveries ended.
func (s *session) failure(ctx context.Context) error {
	if !s.ch.IsClosed() {
		return errCancelled
	}
	select {
	case reason := <-s.closed:
		return cmp.Or(reason, amqp091.ErrClosed)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// track turns a delivery into a message whose ack or nack wakes the session.
func (s *session) track(ctx context.Context, d *amqp091.Delivery) *message.Message {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // close cancels, in an order of its own
	msg := unmarshal(d)
	if d.Redelivered {
		msg.SetContext(ctx)
	} else {
		msg.SetContext(backends.WithFirstDelivery(ctx))
	}
	s.held = append(s.held, &held{d.DeliveryTag, len(d.Body), msg, cancel})
	s.heldBytes += len(d.Body)
	go func() {
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
		case <-ctx.Done():
			return
		}
		if n := s.settled.Add(1); n == 1 || s.isUrgent(n) {
			s.wake.Raise()
		}
	}()
	return msg
}

func (s *session) isUrgent(settled int64) bool { return settled > int64(s.prefetch/4) }

func (s *session) noteSettled() error {
	if s.isUrgent(s.settled.Load()) {
		return s.flush()
	}
	if !s.lingering {
		s.lingering = true
		s.linger.Reset(ackLinger)
	}
	return nil
}

// flush tells the broker of every ack and nack given so far.
func (s *session) flush() error {
	s.linger.Stop()
	s.lingering = false
	s.settled.Store(0)
	var v verdicts
	s.held = slices.DeleteFunc(s.held, func(h *held) bool {
		settled := v.add(h, s.ordered)
		if settled {
			s.heldBytes -= h.size
			h.cancel()
		}
		return settled
	})
	s.worked = s.worked || v.upTo > 0 || len(v.acks) > 0
	return s.cork.hold(func() error { return v.send(s.ch) })
}

// retire lets the messages that were handed out be settled, and then closes the session. Further
// deliveries are dropped from memory, and go back to the broker.
func (s *session) retire(ctx context.Context) {
	defer s.close(ctx)
	// Cancelling an ordered consumer would make another one active, whose messages would overtake ours.
	if !s.ordered {
		go func() { _ = s.ch.Cancel(consumerTag, false) }()
	}
	var dropped []uint64
	for err := s.flush(); err == nil && len(s.held) > 0; {
		select {
		case d, open := <-s.deliveries:
			if open {
				dropped = append(dropped, d.DeliveryTag)
			} else if s.deliveries = nil; !s.ordered { // they need not wait for a slow message
				err = (&verdicts{nacks: dropped}).send(s.ch)
			}
		case <-s.wake:
			err = s.flush()
		case <-s.closed:
			return
		case <-ctx.Done():
			return
		}
	}
}

// close passes on the acks given so far, and gives the other messages back.
func (s *session) close(ctx context.Context) {
	s.linger.Stop()
	var v verdicts
	for _, h := range s.held {
		v.add(h, s.ordered)
	}
	v.nacks = nil // closing returns them anyway
	// Newest first, so that a reader who skips cancelled messages never takes one after a gap.
	for _, h := range slices.Backward(s.held) {
		h.cancel()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	// An ack that does not get through means a redelivery, which is allowed.
	_ = await(ctx, func() error {
		if !s.ordered {
			defer closeChannel(s.ch)
		}
		return v.send(s.ch)
	})
}
