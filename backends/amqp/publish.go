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

// confirmChannel is a channel in confirm mode. It carries one batch at a time, so whatever the
// broker says on it is about that batch.
type confirmChannel struct {
	ch      *amqp091.Channel
	returns chan amqp091.Return // has room for a whole batch, because the library drops a return that nobody takes
	closed  chan *amqp091.Error
}

// channelPool limits the sends under way, and keeps their channels for the next ones.
type channelPool struct {
	slots chan struct{}
	idle  chan *confirmChannel
}

func newChannelPool() channelPool {
	return channelPool{slots: make(chan struct{}, maxSends), idle: make(chan *confirmChannel, maxSends)}
}

// flight is a batch that waits for its confirms. Writing stops at the first failure, so it may be incomplete.
type flight struct {
	channel  *confirmChannel
	confirms []*amqp091.DeferredConfirmation
	err      error
}

// publish writes the parcels and sets their answers.
func (c *connection) publish(ctx context.Context, parcels []*parcel) {
	select {
	case c.pool.slots <- struct{}{}:
	case <-ctx.Done():
		answerAll(parcels, noAnswer(ctx))
		return
	}
	// Writing and closing can block, so they run in a goroutine and the caller can stop waiting.
	written, reusable := make(chan flight, 1), make(chan bool, 1)
	go func() {
		defer func() { <-c.pool.slots }()
		f := c.write(ctx, parcels)
		written <- f
		if <-reusable {
			c.pool.idle <- f.channel
		} else if f.channel != nil {
			closeChannel(f.channel.ch)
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
	cc, err := c.confirmChannel()
	f := flight{channel: cc, err: err, confirms: make([]*amqp091.DeferredConfirmation, 0, len(parcels))}
	if err != nil {
		return f
	}
	f.err = c.cork.hold(func() error {
		for _, p := range parcels {
			if err := cmp.Or(ctx.Err(), c.blocked()); err != nil {
				return err
			}
			confirm, err := cc.ch.PublishWithDeferredConfirm(p.route.Exchange, p.route.RoutingKey, true, false, p.Publishing)
			if err != nil {
				return fmt.Errorf("amqp: publish: %w", err)
			}
			f.confirms = append(f.confirms, confirm)
		}
		return nil
	})
	return f
}

func (c *connection) confirmChannel() (*confirmChannel, error) {
	select {
	case cc := <-c.pool.idle:
		if !cc.ch.IsClosed() {
			return cc, nil
		}
	default:
	}
	ch, err := c.Channel()
	if err != nil {
		return nil, fmt.Errorf("amqp: open a channel: %w", err)
	}
	return &confirmChannel{
		ch:      ch,
		returns: ch.NotifyReturn(make(chan amqp091.Return, maxUnconfirmed)),
		closed:  ch.NotifyClose(make(chan *amqp091.Error, 1)),
	}, ch.Confirm(false)
}

// settle waits for the confirms, sets every answer, and reports whether the channel can be used again.
func (f flight) settle(ctx context.Context, parcels []*parcel) bool {
	if f.channel == nil {
		answerAll(parcels, f.err)
		return false
	}
	for _, confirm := range f.confirms {
		select {
		case <-confirm.Done():
		case <-ctx.Done():
		}
	}
	// The library reports a dead channel as a nack, so a nack is believed only if the channel is still open.
	failure := f.channel.failure(ctx)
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
	for len(f.channel.returns) > 0 {
		markReturned(parcels, <-f.channel.returns)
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
