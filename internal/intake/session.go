package intake

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/poison"
)

// stopGrace is how long each last step of a stop may take.
const stopGrace = 2 * time.Second

// session is an intake that is running.
type session struct {
	*Intake
	work               context.Context
	consumer           *queue.Consumer
	source             <-chan *message.Message
	endWork, endSource context.CancelFunc
	out                chan *message.Message
	abandoned          context.Context // ends when handlers that ignore their context are no longer waited for
}

func (s *session) run() {
	// Watermill takes a channel that closes by itself for a fault, so a drained one waits for Close.
	defer func() { context.AfterFunc(s.open, func() { close(s.out) }) }()
	defer s.endWork()
	var abandon context.CancelFunc
	s.abandoned, abandon = pause.Grace(s.work, stopGrace)
	defer abandon()

	var readers sync.WaitGroup
	readers.Go(func() { s.consumer.Feed(s.taking, s.work, s.offerRow) })
	if s.source != nil {
		readers.Go(s.pump)
	}
	<-s.taking.Done()
	_ = s.unsettled.Acquire(s.abandoned, math.MaxInt32)
	defer time.AfterFunc(stopGrace, s.endWork).Stop() // settling must not wait for a database that is away
	readers.Wait()
	s.endSource()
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
	return s.offer(d.Message)
}

func (s *session) reject(ctx context.Context, msg *message.Message, cause error) error {
	return s.cfg.Reject(ctx, poison.Failure{Handler: s.cfg.Handler, Topic: s.cfg.Topic, Message: msg, Reason: poison.Invalid, Error: cause.Error()})
}

// offer passes the message to the handler when there is room. It returns false if the intake is stopping.
func (s *session) offer(msg *message.Message) bool {
	slot := &slot{in: s.Intake}
	if !slot.take(s.taking) || s.unsettled.Acquire(s.taking, 1) != nil {
		slot.free()
		return false
	}
	done := func() { slot.ended.Store(true); slot.free(); s.unsettled.Release(1) }
	if s.consumer.Paused() || msg.Context().Err() != nil { // while it waited for room
		msg.Nack()
		done()
		return true
	}
	msg.SetContext(context.WithValue(msg.Context(), slotKey{}, slot))
	select {
	case s.out <- msg:
	case <-s.taking.Done():
		done()
		return false
	}
	go func() {
		defer done()
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
		case <-s.abandoned.Done():
		}
	}()
	return true
}
