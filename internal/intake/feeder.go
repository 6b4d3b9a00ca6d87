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
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/poison"
)

const (
	// stopGrace is how long each last step of a stop may take.
	stopGrace = 2 * time.Second
	// newPerRetry is how many new messages of the transport go ahead of one that has run before.
	newPerRetry = 9
)

// feeder is an intake that is running: it feeds messages to the handler.
type feeder struct {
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
	stores                            *rate.Limiter
	disconnectLog                     rate.Sometimes
	pumping                           atomic.Bool // messages of the transport wait at the gate
	pumped                            timing.Broadcast
	room                              room
	direct                            atomic.Int64 // running messages that the transport still has
}

func (f *feeder) run() {
	// Watermill takes a channel that closes by itself for a fault, so a drained one waits for Close.
	defer func() { context.AfterFunc(f.open, func() { close(f.out) }) }()
	defer f.endWork()
	if f.first != nil && f.first(f.taking) != nil {
		return
	}
	var abandon, stopBreaker func()
	f.abandoned, abandon = timing.Grace(f.work, stopGrace)
	defer abandon()
	f.limiter = newLimiter(f.db, f.queue, f.cfg.Rate)
	f.breaker, stopBreaker = startBreaker(f.db, f.queue, f.cfg.Breaker, f.log)
	defer stopBreaker()
	f.consumer = queue.NewConsumer(f.db, queue.Config{
		Queue: f.queue, Ordered: f.cfg.Ordered, Series: f.cfg.Series, Overlap: f.cfg.Overlap, Lease: f.cfg.Lease, Gate: f.awaitGate,
		Limit: f.cfg.Prefetch, Bytes: f.cfg.PrefetchBytes, Refill: min(f.cfg.Concurrency, f.cfg.Prefetch) / 2,
	})

	var readers sync.WaitGroup
	readers.Go(func() { f.consumer.Feed(f.taking, f.work, f.offerRow) })
	if f.cfg.Source != nil {
		readers.Go(f.readTransport)
	}
	<-f.taking.Done()
	_ = f.unsettled.Acquire(f.abandoned, math.MaxInt32)
	defer time.AfterFunc(stopGrace, f.endWork).Stop() // settling must not wait for a database that is away
	readers.Wait()
	f.endSubscriptions()
	f.consumer.Close()
}

func (f *feeder) offerRow(d *queue.Delivery) bool {
	msg := d.Message
	reason, err := poison.Invalid, envelope.Intact(msg)
	if err == nil && f.cfg.NeedsKey && msg.Metadata[envelope.Key] == "" && f.cfg.Takes(msg) {
		reason, err = poison.Keyless, envelope.ErrKeyless
	}
	if err != nil {
		if f.reject(msg.Context(), msg, reason, err) == nil {
			msg.Ack()
		} else {
			msg.Nack()
		}
		return true
	}
	if d.Retried() {
		f.yieldToTransport()
	}
	return f.offer(d, func() {})
}

// yieldToTransport keeps a crowd of failing messages from taking half the handler's time from new ones.
// Within the SQL queue, the order of due times does that.
func (f *feeder) yieldToTransport() {
	for range newPerRetry {
		pumped, changed := f.pumped.Next(), f.breaker.nextChange()
		if !f.pumping.Load() || !f.breaker.isClosed() {
			return
		}
		select {
		case <-pumped:
		case <-changed:
		case <-f.taking.Done():
		}
	}
}

// offerDirect runs a message of the transport. The handler gets a copy, so that an overdue run can
// move into the SQL queue and stop using the transport's prefetch.
func (f *feeder) offerDirect(msg *message.Message) bool {
	d := f.consumer.Direct(f.cfg.Topic, msg)
	ctx, cancel := context.WithCancel(queue.With(context.WithoutCancel(msg.Context()), d))
	d.Message.SetContext(ctx)
	if msg.Context().Err() != nil {
		cancel()
	}
	detach := context.AfterFunc(msg.Context(), cancel)
	f.direct.Add(1)
	answered := sync.OnceFunc(func() { f.direct.Add(-1) })
	d.OnStored = func(lease context.Context) {
		defer answered()
		detach()
		context.AfterFunc(lease, cancel)
		stop := context.AfterFunc(f.work, cancel)
		context.AfterFunc(ctx, func() { stop() })
		msg.Ack()
	}
	return f.offer(d, func() {
		defer answered()
		defer cancel()
		defer detach()
		if d.HasRow() {
			d.Settle(f.work)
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

func (f *feeder) reject(ctx context.Context, msg *message.Message, reason poison.Reason, cause error) error {
	return f.cfg.Reject(ctx, poison.Failure{Handler: f.cfg.Handler, Topic: f.cfg.Topic, Message: msg, Reason: reason, Error: cause.Error()})
}

// offer passes the message to the handler once the gate lets it, and calls settle when it is done with it.
// It returns false if the intake is stopping.
func (f *feeder) offer(d *queue.Delivery, settle func()) bool {
	msg, r := d.Message, &Run{feeder: f, delivery: d}
	switch {
	case f.cfg.Takes != nil && !f.cfg.Takes(msg):
		msg.Ack()
	case !f.passGate(r):
		if f.taking.Err() == nil {
			msg.Nack()
		}
	case f.start(r, settle):
		return true
	}
	r.end()
	settle()
	return f.taking.Err() == nil
}

func (f *feeder) start(r *Run, settle func()) bool {
	if f.unsettled.Acquire(f.taking, 1) != nil {
		return false
	}
	msg := r.delivery.Message
	msg.SetContext(context.WithValue(msg.Context(), runKey{}, r))
	r.delivery.OnSetAside = r.freeSlotAndPermit
	select {
	case f.out <- msg:
	case <-f.taking.Done():
		f.unsettled.Release(1)
		return false
	}
	go func() {
		defer f.unsettled.Release(1)
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
		case <-f.abandoned.Done():
		}
		r.end()
		settle()
	}()
	return true
}
