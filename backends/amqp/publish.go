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
	maxUnconfirmed = 1024 // messages on one channel
	maxSends       = 512  // under way on a connection: one for each topic of a batch, and a few dozen for a topic that is stuck
)

var errNacked = fmt.Errorf("%w: a queue did not take the message", backends.ErrFull)

// A flight is one batch on a channel in confirm mode. The channel carries one batch at a time, so
// whatever the broker says on it is about that batch.
type flight struct {
	confirmChannel
	confirms []*amqp091.DeferredConfirmation
	err      error // writing stops at the first failure, so confirms may be incomplete
}

type confirmChannel struct {
	ch      *amqp091.Channel
	returns chan amqp091.Return // has room for a whole batch, because the library drops a return that nobody takes
	closed  chan *amqp091.Error
}

// publish writes the parcels and sets their answers.
func (c *connection) publish(ctx context.Context, parcels []*parcel) {
	if c.sends.Acquire(ctx, 1) != nil {
		answerAll(parcels, noAnswer(ctx))
		return
	}
	f := &flight{confirms: make([]*amqp091.DeferredConfirmation, 0, len(parcels))}
	discard := func() { // it can block, as writing can
		defer c.sends.Release(1)
		if f.ch != nil {
			closeChannel(f.ch)
		}
	}
	switch err := awaitOrUndo(ctx, func() error { return f.write(ctx, c, parcels) }, discard); {
	case err != nil:
		answerAll(parcels, err)
	case f.settle(ctx, parcels):
		c.idle <- f.confirmChannel
		c.sends.Release(1)
	default:
		go discard()
	}
}

// write fails only if it gets no channel.
func (f *flight) write(ctx context.Context, c *connection, parcels []*parcel) (err error) {
	select {
	case f.confirmChannel = <-c.idle:
	default:
	}
	if f.ch == nil || f.ch.IsClosed() {
		if f.ch, err = c.Channel(); err != nil {
			return fmt.Errorf("amqp: open a channel: %w", err)
		}
		f.returns = f.ch.NotifyReturn(make(chan amqp091.Return, maxUnconfirmed))
		f.closed = f.ch.NotifyClose(make(chan *amqp091.Error, 1))
		if err := f.ch.Confirm(false); err != nil {
			return fmt.Errorf("amqp: publish: %w", err)
		}
	}
	f.err = c.cork.hold(func() error {
		for _, p := range parcels {
			if err := cmp.Or(ctx.Err(), c.blocked()); err != nil {
				return err
			}
			confirm, err := f.ch.PublishWithDeferredConfirm(p.route.Exchange, p.route.RoutingKey, true, false, p.Publishing)
			if err != nil {
				return fmt.Errorf("amqp: publish: %w", err)
			}
			f.confirms = append(f.confirms, confirm)
		}
		return nil
	})
	return nil
}

// settle waits for the confirms, sets every answer, and reports whether the channel can be used again.
func (f *flight) settle(ctx context.Context, parcels []*parcel) bool {
	for _, confirm := range f.confirms {
		select {
		case <-confirm.Done():
		case <-ctx.Done():
		}
	}
	// The library reports a dead channel as a nack, so a nack is believed only if the channel is still open.
	failure := f.failure(ctx)
	for i, p := range parcels {
		switch {
		case i >= len(f.confirms):
			p.err = cmp.Or(failure, f.err)
		case f.confirms[i].Acked():
			p.err = nil
		default:
			p.err = cmp.Or(failure, errNacked)
		}
	}
	// The broker sends a return before its confirm, so the returns of all confirmed messages have arrived.
	for len(f.returns) > 0 {
		markReturned(parcels, <-f.returns)
	}
	return failure == nil && f.err == nil
}

// failure says why confirms may be missing, or returns nil.
func (cc *confirmChannel) failure(ctx context.Context) error {
	if cc.ch.IsClosed() {
		select {
		case reason := <-cc.closed:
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
		return p.is(&returned) && !errors.Is(p.err, backends.ErrUnroutable)
	})
	if i < 0 {
		answerAll(parcels, errors.New("amqp: the broker returned a message that matches none of the batch"))
		return
	}
	parcels[i].err = fmt.Errorf("%w: no queue is bound to exchange %q for routing key %q",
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
