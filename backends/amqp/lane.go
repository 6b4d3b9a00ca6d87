package amqp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
)

const (
	window   = 1024 // unconfirmed messages on a lane
	maxLanes = 64   // sends under way on a connection
)

var errNacked = fmt.Errorf("%w: a queue did not take the message", backends.ErrFull)

// lane is a channel in confirm mode. It carries one batch at a time, so whatever the broker says
// on it is about that batch.
type lane struct {
	ch      *amqp091.Channel
	returns chan amqp091.Return // holds a whole window: the library drops a return that nobody takes
	closed  chan *amqp091.Error
}

type lanes struct {
	slots chan struct{}
	idle  chan *lane
}

func newLanes() lanes {
	return lanes{slots: make(chan struct{}, maxLanes), idle: make(chan *lane, maxLanes)}
}

// flight is a batch that has been written, up to the first failure.
type flight struct {
	lane     *lane
	confirms []*amqp091.DeferredConfirmation
	err      error
}

// publish writes the parcels and sets their answers.
func (c *connection) publish(ctx context.Context, parcels []*parcel) {
	select {
	case c.lanes.slots <- struct{}{}:
	case <-ctx.Done():
		answerAll(parcels, noAnswer(ctx))
		return
	}
	// Writing and closing can block, so they get a goroutine that the caller can walk away from.
	written, reusable := make(chan flight, 1), make(chan bool, 1)
	go func() {
		defer func() { <-c.lanes.slots }()
		f := c.write(ctx, parcels)
		written <- f
		if <-reusable {
			c.lanes.idle <- f.lane
		} else if f.lane != nil {
			closeChannel(f.lane.ch)
		}
	}()
	select {
	case f := <-written:
		reusable <- f.settle(ctx, parcels)
	case <-ctx.Done():
		answerAll(parcels, noAnswer(ctx))
		reusable <- false
	}
}

func (c *connection) write(ctx context.Context, parcels []*parcel) flight {
	l, err := c.lane()
	f := flight{lane: l, err: err, confirms: make([]*amqp091.DeferredConfirmation, 0, len(parcels))}
	if err != nil {
		return f
	}
	f.err = c.cork.hold(func() error {
		for _, p := range parcels {
			if err := cmp.Or(ctx.Err(), c.blocked()); err != nil {
				return err
			}
			confirm, err := l.ch.PublishWithDeferredConfirm(p.route.Exchange, p.route.RoutingKey, true, false, p.Publishing)
			if err != nil {
				return fmt.Errorf("amqp: publish: %w", err)
			}
			f.confirms = append(f.confirms, confirm)
		}
		return nil
	})
	return f
}

func (c *connection) lane() (*lane, error) {
	select {
	case l := <-c.lanes.idle:
		if !l.ch.IsClosed() {
			return l, nil
		}
	default:
	}
	ch, err := c.Channel()
	if err != nil {
		return nil, fmt.Errorf("amqp: open a channel: %w", err)
	}
	return &lane{
		ch:      ch,
		returns: ch.NotifyReturn(make(chan amqp091.Return, window)),
		closed:  ch.NotifyClose(make(chan *amqp091.Error, 1)),
	}, ch.Confirm(false)
}

// settle waits for the confirms, sets every answer, and reports whether the lane can be used again.
func (f flight) settle(ctx context.Context, parcels []*parcel) bool {
	if f.lane == nil {
		answerAll(parcels, f.err)
		return false
	}
	for _, confirm := range f.confirms {
		select {
		case <-confirm.Done():
		case <-ctx.Done():
		}
	}
	// The library reports a dead channel as a nack, so a nack counts only on a live one.
	failure := f.lane.failure(ctx)
	for i, p := range parcels {
		switch {
		case i >= len(f.confirms):
			*p.err = cmp.Or(failure, f.err)
		case f.confirms[i].Acked():
			*p.err = nil
		default:
			*p.err = cmp.Or(failure, errNacked)
		}
	}
	// A return precedes its confirm, so those of the confirms read above are all here.
	for len(f.lane.returns) > 0 {
		markReturned(parcels, <-f.lane.returns)
	}
	return failure == nil && f.err == nil
}

// failure says why confirms may be missing, or returns nil.
func (l *lane) failure(ctx context.Context) error {
	if l.ch.IsClosed() {
		select {
		case reason := <-l.closed:
			return fmt.Errorf("amqp: publish: %w", cmp.Or(reason, amqp091.ErrClosed))
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return noAnswer(ctx)
	}
	return nil
}

// markReturned finds a return's parcel by content, since a return has no sequence number and ids may
// repeat. Parcels that are the same in every part can stand in for each other.
func markReturned(parcels []*parcel, returned amqp091.Return) {
	i := slices.IndexFunc(parcels, func(p *parcel) bool {
		return p.is(&returned) && !errors.Is(*p.err, backends.ErrUnroutable)
	})
	if i < 0 {
		answerAll(parcels, errors.New("amqp: the broker returned a message that matches none of the batch"))
		return
	}
	*parcels[i].err = fmt.Errorf("%w: no queue is bound to exchange %q for routing key %q",
		backends.ErrUnroutable, returned.Exchange, returned.RoutingKey)
}

func (p *parcel) is(returned *amqp091.Return) bool {
	if p.MessageId != returned.MessageId || p.route.Exchange != returned.Exchange ||
		p.route.RoutingKey != returned.RoutingKey || !bytes.Equal(p.Body, returned.Body) {
		return false
	}
	for key, value := range p.Headers {
		if value != returned.Headers[key] {
			return false
		}
	}
	return true
}
