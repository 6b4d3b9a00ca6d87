package backends

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// Wrap adapts a Watermill Pub/Sub. Since a consumer group belongs to a subscriber, newSubscriber makes
// one for each subscription, in a group that is unique to its Service and Handler. The backend's own
// Subscribe asks for an empty Service, with the topic as Handler. Close closes all that was given or made.
//
// The backend is only as safe as the Pub/Sub, whose interface says little:
//
//   - A message counts as sent when Publish returns nil. Turn the publisher's confirms on. A message
//     that no subscription receives is lost, unless the publisher's error matches [ErrUnroutable].
//   - Every error is an outage, to be tried again without end, unless it matches [ErrRefused].
//   - Messages are published one at a time. A Publish that hangs is abandoned, not interrupted.
//     Close waits for the Pub/Sub's own.
//   - A consumer that stops nacks the messages it holds, those of an Ordered subscription too.
//   - Declare makes a subscription collect only if its subscriber is a [message.SubscribeInitializer].
//   - Order and concurrency are the subscriber's. If it cannot keep an Ordered subscription in order
//     across instances, newSubscriber should return ErrRefused.
//   - No delivery is known to be the first, so the router passes each through the handler's SQL queue.
//   - Ping cannot see the transport, and the backend is neither a [Manager] nor a [DeadLetterSource].
func Wrap(publisher message.Publisher, newSubscriber func(Subscription) (message.Subscriber, error)) Backend {
	w := &wrapper{
		publisher:     publisher,
		newSubscriber: newSubscriber,
		publishing:    make(chan struct{}, maxWrappedCalls),
		declaring:     make(chan struct{}, 1),
		subscribers:   map[Subscription]message.Subscriber{},
		undeclared:    map[Subscription]bool{},
	}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

const maxWrappedCalls = 64

var errClosed = errors.New("the backend is closed")

type wrapper struct {
	publisher             message.Publisher
	newSubscriber         func(Subscription) (message.Subscriber, error)
	publishing, declaring chan struct{} // a slot for each call under way, abandoned or not
	life                  context.Context
	end                   context.CancelFunc
	consumers             sync.WaitGroup

	mu          sync.Mutex
	subscribers map[Subscription]message.Subscriber
	undeclared  map[Subscription]bool
}

func (w *wrapper) Publish(topic string, messages ...*message.Message) error {
	return Publish(w.Send, topic, messages...)
}

func (w *wrapper) Send(ctx context.Context, batch []Outgoing) []error {
	answers := make([]error, len(batch))
	unready := w.catchUp(ctx)
	for i, out := range batch {
		if answers[i] = unready; unready != nil {
			continue
		}
		if envelope.NeedsSealing(out.Message) {
			answers[i] = errNeedsSealing
			continue
		}
		msg := out.Message.Copy() // publishers may write to it
		msg.SetContext(ctx)
		answers[i] = w.call(ctx, w.publishing, func() error { return w.publisher.Publish(out.Topic, msg) })
	}
	return answers
}

// catchUp declares the subscriptions whose Declare failed.
func (w *wrapper) catchUp(ctx context.Context) error {
	w.mu.Lock()
	undeclared := maps.Clone(w.undeclared)
	w.mu.Unlock()
	for sub := range undeclared {
		if err := w.Declare(ctx, sub); err != nil {
			// Only the text: the subscription's refusal is not the message's.
			return fmt.Errorf("declare handler %q: %s", sub.Handler, err.Error())
		}
	}
	return nil
}

func (w *wrapper) Declare(ctx context.Context, sub Subscription) error {
	err := w.call(ctx, w.declaring, func() error {
		subscriber, err := w.subscriber(sub)
		if initializer, ok := subscriber.(message.SubscribeInitializer); ok && err == nil {
			return initializer.SubscribeInitialize(sub.Topic)
		}
		return err
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil || errors.Is(err, ErrRefused) {
		delete(w.undeclared, sub)
	} else {
		w.undeclared[sub] = true
	}
	return err
}

// subscriber returns the subscription's one subscriber. The caller holds the declaring slot.
func (w *wrapper) subscriber(sub Subscription) (message.Subscriber, error) {
	w.mu.Lock()
	subscriber, ok := w.subscribers[sub]
	w.mu.Unlock()
	if ok {
		return subscriber, nil
	}
	subscriber, err := w.newSubscriber(sub)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.life.Err() != nil {
		return nil, errors.Join(errClosed, subscriber.Close())
	}
	w.subscribers[sub] = subscriber
	return subscriber, nil
}

// call runs fn, which takes no context, and stops waiting for it when ctx ends.
func (w *wrapper) call(ctx context.Context, slots chan struct{}, fn func() error) error {
	if err := w.Ping(ctx); err != nil {
		return err
	}
	for done := make(chan error, 1); ; {
		select {
		case slots <- struct{}{}:
			go func(taken chan struct{}) {
				defer func() { <-taken }()
				done <- fn()
			}(slots)
			slots = nil
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-w.life.Done():
			return errClosed
		}
	}
}

func (w *wrapper) Ping(ctx context.Context) error {
	if w.life.Err() != nil {
		return errClosed
	}
	return ctx.Err()
}

func (w *wrapper) Close() error {
	w.mu.Lock()
	open := w.life.Err() == nil
	w.end()
	w.mu.Unlock()
	w.consumers.Wait()
	if !open {
		return nil
	}
	err := w.publisher.Close()
	for _, subscriber := range w.subscribers { // no longer written
		err = errors.Join(err, subscriber.Close())
	}
	return err
}
