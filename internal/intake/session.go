package intake

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/poison"
)

const (
	// stopGrace is how long each last step of a stop may take.
	stopGrace = 2 * time.Second
	// newPerRetry is how many new messages of the transport go ahead of one that has run before.
	newPerRetry = 9
)

// session is an intake that is running.
type session struct {
	*Intake
	work      context.Context
	endWork   context.CancelFunc
	abandoned context.Context // ends when handlers that ignore their context are no longer waited for
	consumer  *queue.Consumer
	limiter   *limiter
	breaker   *breaker
	out       chan *message.Message

	source                            <-chan *message.Message
	subscriptions                     context.Context // the parent of each subscription to the transport
	endSubscriptions, endSubscription context.CancelFunc
	disconnectLog                     rate.Sometimes
	pumping                           atomic.Bool // messages of the transport wait at the gate
	pumped                            pause.Broadcast
}

func (s *session) run() {
	// Watermill takes a channel that closes by itself for a fault, so a drained one waits for Close.
	defer func() { context.AfterFunc(s.open, func() { close(s.out) }) }()
	defer s.endWork()
	var abandon, stopBreaker func()
	s.abandoned, abandon = pause.Grace(s.work, stopGrace)
	defer abandon()
	s.limiter = newLimiter(s.db, s.queue, s.cfg.Rate)
	s.breaker, stopBreaker = startBreaker(s.db, s.queue, s.cfg.Breaker, s.log)
	defer stopBreaker()
	s.consumer = queue.NewConsumer(s.db, queue.Config{
		Queue: s.queue, Ordered: s.cfg.Ordered, Lease: s.cfg.Lease, Gate: s.awaitGate,
		Limit: s.cfg.Prefetch, Bytes: s.cfg.PrefetchBytes, Refill: min(s.cfg.Concurrency, s.cfg.Prefetch) / 2,
	})

	var readers sync.WaitGroup
	readers.Go(func() { s.consumer.Feed(s.taking, s.work, s.offerRow) })
	if s.cfg.Source != nil {
		readers.Go(s.readTransport)
	}
	<-s.taking.Done()
	_ = s.unsettled.Acquire(s.abandoned, math.MaxInt32)
	defer time.AfterFunc(stopGrace, s.endWork).Stop() // settling must not wait for a database that is away
	readers.Wait()
	s.endSubscriptions()
	s.consumer.Close()
}

func (s *session) offerRow(d *queue.Delivery) bool {
	if err := envelope.Intact(d.Message); err != nil {
		if s.reject(d.Message.Context(), d.Message, err) == nil {
			d.Message.Ack()
		} else {
			d.Message.Nack()
		}
		return true
	}
	if d.Retried() {
		s.yieldToTransport()
	}
	return s.offer(d, func() {})
}

// yieldToTransport keeps a crowd of failing messages from taking half the handler's time from new ones.
// Within the SQL queue, the order of due times does that.
func (s *session) yieldToTransport() {
	for range newPerRetry {
		pumped, changed := s.pumped.Next(), s.breaker.nextChange()
		if !s.pumping.Load() || !s.breaker.isClosed() {
			return
		}
		select {
		case <-pumped:
		case <-changed:
		case <-s.taking.Done():
		}
	}
}

// offerDirect runs a message of the transport. The handler gets a copy, so that an overdue run can
// move into the SQL queue and stop using the transport's prefetch.
func (s *session) offerDirect(msg *message.Message) bool {
	d := s.consumer.Direct(s.cfg.Topic, msg)
	ctx, cancel := context.WithCancel(queue.With(context.WithoutCancel(msg.Context()), d))
	d.Message.SetContext(ctx)
	if msg.Context().Err() != nil {
		cancel()
	}
	detach := context.AfterFunc(msg.Context(), cancel)
	d.OnStored = func(lease context.Context) {
		detach()
		context.AfterFunc(lease, cancel)
		stop := context.AfterFunc(s.work, cancel)
		context.AfterFunc(ctx, func() { stop() })
		msg.Ack()
	}
	return s.offer(d, func() {
		defer cancel()
		defer detach()
		if d.HasRow() {
			d.Settle(s.work)
			return
		}
		d.Forget()
		select {
		case <-d.Message.Acked():
			msg.Ack()
		case <-d.Message.Nacked():
			msg.Nack()
		default: // the end of the subscription gives it back
		}
	})
}

func (s *session) reject(ctx context.Context, msg *message.Message, cause error) error {
	return s.cfg.Reject(ctx, poison.Failure{Handler: s.cfg.Handler, Topic: s.cfg.Topic, Message: msg, Reason: poison.Invalid, Error: cause.Error()})
}

// offer passes the message to the handler once the gate lets it, and calls settle when it is done with it.
// It returns false if the intake is stopping.
func (s *session) offer(d *queue.Delivery, settle func()) bool {
	msg, r := d.Message, &Run{session: s, delivery: d}
	switch {
	case s.cfg.Takes != nil && !s.cfg.Takes(msg):
		msg.Ack()
	case !s.passGate(r):
		if s.taking.Err() == nil {
			msg.Nack()
		}
	case s.start(r, settle):
		return true
	}
	r.end()
	settle()
	return s.taking.Err() == nil
}

func (s *session) start(r *Run, settle func()) bool {
	if s.unsettled.Acquire(s.taking, 1) != nil {
		return false
	}
	msg := r.delivery.Message
	msg.SetContext(context.WithValue(msg.Context(), runKey{}, r))
	r.delivery.OnSetAside = r.makeRoom
	select {
	case s.out <- msg:
	case <-s.taking.Done():
		s.unsettled.Release(1)
		return false
	}
	go func() {
		defer s.unsettled.Release(1)
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
		case <-s.abandoned.Done():
		}
		r.end()
		settle()
	}()
	return true
}
