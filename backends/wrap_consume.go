package backends

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/timing"
)

const defaultWrappedPrefetch = 64

func (w *wrapper) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	sub := Subscription{Handler: topic, Topic: topic}
	if err := w.Declare(ctx, sub); errors.Is(err, ErrRefused) {
		return nil, err
	}
	return w.Consume(ctx, sub)
}

// SubscribeInitialize lets Watermill code declare what Subscribe will read.
func (w *wrapper) SubscribeInitialize(topic string) error {
	return w.Declare(context.Background(), Subscription{Handler: topic, Topic: topic})
}

func (w *wrapper) Consume(ctx context.Context, sub Subscription) (<-chan *message.Message, error) {
	ctx, cancel := context.WithCancel(ctx)
	// The first try is made here, for a Pub/Sub that drops whatever is sent before it.
	in, unsubscribe, err := w.subscribe(ctx, sub)

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.life.Err() != nil {
		err = errClosed
	}
	if errors.Is(err, errClosed) || errors.Is(err, ErrRefused) {
		cancel()
		return nil, err
	}
	out := make(chan *message.Message, cmp.Or(max(sub.Prefetch, 0), defaultWrappedPrefetch))
	w.consumers.Go(func() {
		defer close(out)
		defer cancel()
		defer context.AfterFunc(w.life, cancel)()
		pauses := timing.Backoff()
		for {
			if in != nil {
				pauses.Reset()
				relay(ctx, in, out)
				unsubscribe()
			}
			if timing.Sleep(ctx, pauses.NextBackOff()) != nil {
				return
			}
			in, unsubscribe, _ = w.subscribe(ctx, sub) // an outage, to be waited out
		}
	})
	return out, nil
}

func (w *wrapper) subscribe(ctx context.Context, sub Subscription) (<-chan *message.Message, context.CancelFunc, error) {
	ctx, cancel := context.WithCancel(ctx)
	var in <-chan *message.Message
	if err := w.call(ctx, w.declaring, func() error {
		subscriber, err := w.subscriber(sub)
		if err != nil {
			return err
		}
		if in, err = subscriber.Subscribe(ctx, sub.Topic); err == nil {
			context.AfterFunc(ctx, func() { w.giveBack(in) })
		}
		return err
	}); err != nil {
		cancel()
		return nil, nil, err
	}
	return in, cancel, nil
}

// giveBack nacks what an ended subscription still offers. Some subscribers, watermill-amqp's among
// them, hold a message until it is settled, whatever becomes of their context.
func (w *wrapper) giveBack(in <-chan *message.Message) {
	for w.life.Err() == nil {
		select {
		case msg, open := <-in:
			if !open {
				return
			}
			msg.Nack()
		case <-w.life.Done():
		}
	}
}

// relay passes messages on until in closes, with at most cap(out) of them unsettled.
func relay(ctx context.Context, in <-chan *message.Message, out chan<- *message.Message) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for unsettled := make(chan struct{}, cap(out)); offer(ctx, unsettled, struct{}{}); {
		var msg *message.Message
		select {
		case msg = <-in:
		case <-ctx.Done():
		}
		if msg == nil {
			return
		}
		// The reader gets a copy, since the subscriber may still be using the original.
		msgCtx, settle := context.WithCancel(msg.Context())
		delivered := msg.Copy()
		delivered.SetContext(msgCtx)
		watchers.Go(func() {
			defer func() { settle(); <-unsettled }()
			passAckOn(ctx, delivered, msg)
		})
		if !offer(ctx, out, delivered) {
			return
		}
	}
}

// passAckOn acks the original if its copy is acked in time, and otherwise gives it back.
func passAckOn(ctx context.Context, delivered, original *message.Message) {
	select {
	case <-delivered.Acked():
	case <-delivered.Nacked():
	case <-delivered.Context().Done():
	case <-ctx.Done():
	}
	select {
	case <-delivered.Acked():
		original.Ack()
	default:
		original.Nack()
	}
}

func offer[T any](ctx context.Context, c chan<- T, value T) bool {
	select {
	case c <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
