package queue

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file is the life of a delivery, in order: it begins, is offered, runs and ends.

const (
	// newPerRetry is how many new messages of the transport go ahead of one that has run before.
	newPerRetry = 9
	// nackPause keeps a handler that always fails from using all the CPU.
	nackPause = 10 * time.Millisecond
)

// An outcome is how a delivery ends.
type outcome int

const (
	// done finishes the row, or acks the transport's message.
	done outcome = iota
	// again gives the message back now.
	again
	// leftToStop does nothing. The stop gives back all that is left, in one step.
	leftToStop
)

// begin gives the message its context, which carries the delivery and ends if the lease is lost.
// It returns false once taking has ended. Otherwise [Delivery.end] must follow.
func (d *Delivery) begin(taking, parent context.Context) bool {
	if d.consumer.begun.Acquire(taking, 1) != nil {
		return false
	}
	d.taking, d.messageID = taking, d.Message.UUID
	d.own, d.cancelOwn = context.WithCancelCause(With(parent, d))
	d.Message.SetContext(d.own)
	if d.cancel.Store(&d.cancelOwn); d.lost.Load() {
		d.abort()
	}
	return true
}

// abort ends the delivery's context, if it has one yet.
func (d *Delivery) abort() {
	if cancel := d.cancel.Load(); cancel != nil {
		(*cancel)(nil)
	}
}

// lose stops the work on a row that is no longer this consumer's.
func (d *Delivery) lose() {
	if d.lost.Swap(true) {
		return
	}
	if d.gone != nil {
		close(d.gone)
	}
	d.abort()
}

// offerRow takes a row of the handler's SQL queue. Like the other offers, it returns false if the handler is stopping.
func (h *Handler) offerRow(d *Delivery) bool {
	msg := d.Message
	err := envelope.Intact(msg)
	if err == nil && h.cfg.NeedsKey && msg.Metadata[envelope.Key] == "" && h.cfg.Takes(msg) {
		err = envelope.ErrKeyless
	}
	if err != nil {
		ctx, cancel := timing.Grace(h.taking, stopGrace) // a stop must not wait for a database that is away
		defer cancel()
		defer context.AfterFunc(msg.Context(), cancel)()
		d.end(outcomeOf(h.cfg.Reject(With(ctx, d), msg, err)))
		return true
	}
	if d.Retried() {
		h.yieldToTransport()
	}
	return h.offer(d)
}

// yieldToTransport keeps a crowd of failing messages from taking half the handler's time from new ones.
// Within the SQL queue, the order of due times does that.
func (h *Handler) yieldToTransport() {
	for range newPerRetry {
		pumped, changed := h.pumped.Next(), h.breaker.nextChange()
		if !h.pumping.Load() || !h.breaker.isClosed() {
			return
		}
		select {
		case <-pumped:
		case <-changed:
		case <-h.taking.Done():
		}
	}
}

// offerDirect takes a message of the transport. The handler gets a copy, so that an overdue run can
// move into the SQL queue and stop using the transport's prefetch.
func (h *Handler) offerDirect(d *Delivery) bool {
	msg := d.arrived
	d.Content, d.size = tables.Content{Topic: h.cfg.Topic, Message: msg.Copy()}, envelope.Size(msg)
	if !d.begin(h.taking, context.WithoutCancel(msg.Context())) {
		return false
	}
	h.direct.Add(1)
	h.cfg.Receiver.Begin(d.label)
	if d.unlink = context.AfterFunc(msg.Context(), d.abort); msg.Context().Err() != nil {
		d.abort()
	}
	return h.offer(d)
}

// offer passes the message to Watermill once the gate lets it.
func (h *Handler) offer(d *Delivery) bool {
	msg := d.Message
	switch d.handler = h; {
	case h.cfg.Takes != nil && !h.cfg.Takes(msg):
		d.end(done)
	case h.passGate(d):
		d.beginRun()
		select {
		case h.out <- msg:
			if h.cfg.Stock != nil {
				go d.endAtAck(h.abandoned)
			}
		case <-h.taking.Done():
			d.end(leftToStop)
		}
	case h.taking.Err() != nil:
		d.end(leftToStop)
	default:
		go d.end(again) // that takes a while, and the next message must not wait for it
	}
	return h.taking.Err() == nil
}

// Report is the outermost middleware of a handler. It ends each delivery on the goroutine that has run it.
func (h *Handler) Report(next message.HandlerFunc) message.HandlerFunc {
	var report message.HandlerFunc
	report = func(msg *message.Message) (out []*message.Message, err error) {
		ctx := msg.Context()
		d, returned := From(ctx), false
		defer func() {
			switch {
			case d.exiting.Swap(false) && !returned: // see [Recover]
				msg.SetContext(ctx)
				go report(msg) //nolint:errcheck // it ends the delivery itself
			case !returned:
				d.end(again)
			case err == nil && len(out) > 0: // a replaced chain has left them for Watermill to publish
				go d.endAtAck(h.abandoned)
			default:
				d.end(d.answer(outcomeOf(err)))
			}
		}()
		if h.cfg.Overlap == 0 { // under group commit, the chain's inner part runs on the batch's goroutine
			growStack(false)
		}
		out, err = next(msg)
		returned = true
		return out, err
	}
	return report
}

// Recover turns a panic or a call of runtime.Goexit into an error, with no goroutine of its own. Nothing can stop Goexit from
// ending the goroutine. So [Handler.Report] starts the chain again, which must ask for [Delivery.Exit] before Dedup.
func Recover(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) (out []*message.Message, err error) {
		ctx, returned := msg.Context(), false
		defer func() {
			if returned {
				return
			}
			var exit error = fault.Goexit()
			if tx, _ := sqldb.TxFrom(ctx); tx != nil && ctx.Err() == nil && sqldb.Ended(tx) {
				exit = fmt.Errorf("%w: %w", sqldb.ErrEnded, exit)
			}
			From(ctx).exit.Store(&exit)
			From(ctx).exiting.Store(true)
		}()
		err = fault.Recover(func() (err error) {
			out, err = next(msg)
			return err
		})
		returned = true
		return out, err
	}
}

// Exit returns, once, the error of a run that runtime.Goexit has ended.
func (d *Delivery) Exit() error {
	if d == nil {
		return nil
	}
	if exit := d.exit.Swap(nil); exit != nil {
		return *exit
	}
	return nil
}

func outcomeOf(err error) outcome {
	if err != nil {
		return again
	}
	return done
}

// answer returns the message's ack or nack, if it has one.
func (d *Delivery) answer(otherwise outcome) outcome {
	select {
	case <-d.Message.Acked():
		return done
	case <-d.Message.Nacked():
		return again
	default:
		return otherwise
	}
}

// endAtAck is for a reader that only acks or nacks the message.
func (d *Delivery) endAtAck(until context.Context) {
	select {
	case <-d.Message.Acked():
	case <-d.Message.Nacked():
	case <-until.Done():
	}
	d.end(d.answer(leftToStop))
}

// end frees what the delivery holds, and passes the outcome on to its row or its transport.
func (d *Delivery) end(o outcome) {
	c := d.consumer
	defer c.begun.Release(1)
	defer d.abort()
	d.leaveGate()
	if d.endRun(); o == again && d.endsByCancel() {
		o = done
	}
	switch {
	case !d.HasRow():
		if d.overdue.Load() {
			c.forget(d)
		}
		d.answerTransport(o)
	case o == done:
		d.Ack()
	case o == again:
		ctx, cancel := timing.Grace(d.taking, stopGrace) // a stop must not wait for a database that is away
		defer cancel()
		failed := timing.Sleep(ctx, nackPause) != nil || c.ctx.Err() != nil || c.Release(ctx, d) != nil
		if s := d.series; failed && s != nil { // the rows after it would wait for a turn that never comes
			s.update(func() { s.dropFrom(d.place + 1) })
		}
	}
}

// answerTransport is for a direct delivery. Only its first answer counts.
func (d *Delivery) answerTransport(o outcome) {
	if d.answered.Swap(true) {
		return
	}
	d.unlink()
	d.handler.cfg.Receiver.End(d.label, o == done)
	switch o {
	case done:
		d.arrived.Ack()
	case again:
		d.arrived.Nack()
	}
	d.handler.direct.Add(-1)
}

// awaitEnds returns when all deliveries have ended, or ctx has. Their taking must have ended before.
func (c *Consumer) awaitEnds(ctx context.Context) { _ = c.begun.Acquire(ctx, math.MaxInt32) }

// growStack makes room for the chain and one database call in one step. Go copies a stack each time that it must grow,
// and doing that deep inside the chain took a tenth of the process's time. It is never asked to touch its frame.
//
//go:noinline
func growStack(touch bool) byte {
	if touch {
		var frame [12 << 10]byte
		return read(&frame)
	}
	return 0
}

//go:noinline
func read(frame *[12 << 10]byte) byte { return frame[0] }
