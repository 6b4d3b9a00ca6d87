package amqp

import (
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const removeBatch = 64

// Backlog counts the messages that are ready in the subscription's queue. Those that a consumer
// holds are not counted, and a queue that is not there has none.
func (b *Backend) Backlog(ctx context.Context, sub backends.Subscription) (int64, error) {
	q, err := b.cfg.queue(sub)
	if err != nil {
		return 0, err
	}
	var state amqp091.Queue
	err = b.ask(ctx, func(ctx context.Context, conn *connection) (err error) {
		state, err = q.inspect(ctx, conn)
		return err
	})
	if isMissing(err) {
		return 0, nil
	}
	return int64(state.Messages), err
}

// Remove unbinds the subscription's queue, passes its messages to keep, and deletes it. While the
// queue has consumers, it changes nothing and returns ErrRefused. An existing queue is left alone.
func (b *Backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	q, err := b.cfg.queue(sub)
	if err != nil {
		return err
	}
	if q.Existing {
		b.forget(q)
		return nil
	}
	ctx, done, err := b.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	// If keep fails, closing a connection is what gives the batch back in order.
	link := b.link("removing " + q.Name)
	defer link.close()
	conn, err := link.get(ctx)
	if err != nil {
		return err
	}
	if err := b.remove(ctx, conn, q, keep); err != nil {
		return fmt.Errorf("remove queue %q: %w", q.Name, err)
	}
	return nil
}

func (b *Backend) remove(ctx context.Context, conn *connection, q queue, keep func([]*message.Message) error) error {
	if _, err := awaitUnused(ctx, conn, q); err != nil {
		return err
	}
	if err := b.binding.Acquire(ctx, 1); err != nil {
		return err
	}
	b.forget(q)
	b.binding.Release(1)
	err := b.Forget(ctx, q.sub) // it waits for a declaration under way, which would bind the queue again
	if err == nil {
		err = conn.call(ctx, q.binding().unbind)
	}
	for err == nil {
		var waiting int
		if waiting, err = awaitUnused(ctx, conn, q); err != nil {
			break
		}
		if waiting == 0 {
			return conn.call(ctx, func(ch *amqp091.Channel) error {
				_, err := ch.QueueDelete(q.Name, false, false, false)
				return err
			})
		}
		err = b.drain(ctx, conn, q, waiting, keep)
	}
	return err
}

// awaitUnused counts the queue's messages once no consumer holds any. The broker takes a moment to
// notice a consumer that has just stopped.
func awaitUnused(ctx context.Context, conn *connection, q queue) (int, error) {
	for deadline := time.Now().Add(2 * time.Second); ; _ = timing.Sleep(ctx, 50*time.Millisecond) {
		switch state, err := q.inspect(ctx, conn); {
		case isMissing(err):
			return 0, nil
		case err != nil || state.Consumers == 0:
			return state.Messages, err
		case time.Now().After(deadline):
			return 0, backends.Refusal(fmt.Errorf("it has %d consumers: stop them first", state.Consumers))
		}
	}
}

// drain passes up to count deliveries to keep. It consumes, because a quorum queue with a single
// active consumer does not allow basic.get.
func (b *Backend) drain(ctx context.Context, conn *connection, q queue, count int, keep func([]*message.Message) error) error {
	r, err := openReceiver(ctx, conn, q.Name, removeBatch, false)
	if err != nil {
		return err
	}
	for acked := uint64(0); count > 0; {
		batch, last := b.gather(ctx, r.deliveries, min(count, removeBatch))
		if len(batch) == 0 {
			break // the rest has expired, or the caller's next count will say what is wrong
		}
		if err := keep(batch); err != nil {
			return err
		}
		if err := r.ch.Ack(last, true); err != nil {
			return err
		}
		count, acked = count-int(last-acked), last // tags count the deliveries of a channel
	}
	return await(ctx, r.ch.Close)
}

func (b *Backend) gather(ctx context.Context, deliveries <-chan amqp091.Delivery, count int) (batch []*message.Message, lastTag uint64) {
	for len(batch) < count {
		select {
		case d, open := <-deliveries:
			if !open {
				return nil, 0
			}
			batch, lastTag = append(batch, unmarshal(&d, b.cfg.MaxPayload)...), d.DeliveryTag
		case <-time.After(time.Second):
			return batch, lastTag
		case <-ctx.Done():
			return nil, 0
		}
	}
	return batch, lastTag
}
