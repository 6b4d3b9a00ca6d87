package backends

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Wrap adapts a Watermill Pub/Sub. Since a consumer group belongs to a subscriber, newSubscriber makes
// one for each subscription, in a group that is unique to its Service and Handler. The backend's own
// Subscribe asks for an empty Service, with the topic as Handler. Close closes all that was given or made.
// Under a router, newSubscriber is also asked for a Transient subscription to [HealingTopic].
//
// The backend is only as safe as the Pub/Sub, whose interface says little:
//
//   - A message counts as sent when Publish returns nil. Turn the publisher's confirms on. A message
//     that no subscription receives is lost, unless the publisher's error matches [ErrUnroutable].
//   - Every error is an outage, to be tried again without end, unless it matches [ErrRefused].
//     While a subscription cannot be made, the router is not ready, and its status has the error.
//   - A topic's messages are published one at a time. A Publish that hangs is abandoned, not interrupted.
//     Close waits for the Pub/Sub's own.
//   - A consumer that stops nacks the messages it holds, those of an Ordered subscription too.
//   - Declare makes a subscription collect only if its subscriber is a [message.SubscribeInitializer].
//     Until a failed declaration succeeds, nothing is sent to its topic, or to those that its pattern may match.
//   - Order and concurrency are the subscriber's. If it cannot keep an Ordered subscription in order
//     across instances, newSubscriber should return ErrRefused.
//   - No delivery is known to be the first, so the router passes each through the handler's SQL queue.
//   - Ping cannot see the transport, and the backend is neither a [Manager] nor a [DeadLetterSource].
func Wrap(publisher message.Publisher, newSubscriber func(Subscription) (message.Subscriber, error)) Backend {
	w := &wrapper{
		publisher: publisher, newSubscriber: newSubscriber, subscribers: map[Subscription]*wrappedSubscriber{},
		publishing: make(chan struct{}, maxWrappedCalls), making: make(chan struct{}, 1),
	}
	w.core = NewCore(nil, Driver{
		Name: "watermill", Declare: w.declare, Send: w.send, Close: w.close,
		Consumer: func(window *Window) (Session, error) {
			return func(ctx context.Context) error { return w.relay(ctx, window) }, nil
		},
		AwaitStart: true, // for a Pub/Sub that drops whatever is sent before it has a subscriber
		mayCover:   mayCover,
	})
	return w.core
}

const maxWrappedCalls = 64

// mayCover reports whether a subscription's topic may be a pattern that matches another topic. Each Pub/Sub
// has a syntax of its own, so only the plain start counts, without its last character: "order.#" matches "order".
func mayCover(pattern, topic string) bool {
	plain := strings.IndexAny(pattern, `*#>+?^$\[({`)
	return strings.Contains(pattern, "|") || plain >= 0 && strings.HasPrefix(topic, pattern[:max(plain-1, 0)])
}

type wrapper struct {
	core               *Core
	publisher          message.Publisher
	newSubscriber      func(Subscription) (message.Subscriber, error)
	publishing, making chan struct{} // a slot for each call under way, abandoned or not

	mu          sync.Mutex
	subscribers map[Subscription]*wrappedSubscriber
}

type wrappedSubscriber struct {
	message.Subscriber
	busy chan struct{} // its own slot, so that a call that hangs delays no other subscription
}

func (w *wrapper) send(ctx context.Context, parcels []*Parcel) {
	// A Pub/Sub may use a message's context after Publish returns, so it ends only if the send is abandoned.
	live, abandon := context.WithCancel(context.WithoutCancel(ctx))
	keep := context.AfterFunc(ctx, abandon)
	for _, p := range parcels {
		msg := p.Message.Copy() // publishers may write to it
		msg.SetContext(live)
		p.Answer(call(ctx, w.publishing, func() error { return w.publisher.Publish(p.Topic, msg) }))
	}
	if ctx.Err() == nil {
		keep()
	}
}

func (w *wrapper) declare(ctx context.Context, sub Subscription) error {
	return w.withSubscriber(ctx, sub, func(subscriber message.Subscriber) error {
		if initializer, ok := subscriber.(message.SubscribeInitializer); ok {
			return initializer.SubscribeInitialize(sub.Topic)
		}
		return nil
	})
}

// withSubscriber calls use with the subscription's one subscriber.
func (w *wrapper) withSubscriber(ctx context.Context, sub Subscription, use func(message.Subscriber) error) error {
	if w.subscriberOf(sub) == nil {
		if err := call(ctx, w.making, func() error { return w.addSubscriber(sub) }); err != nil {
			return err
		}
	}
	s := w.subscriberOf(sub)
	return call(ctx, s.busy, func() error { return use(s.Subscriber) })
}

func (w *wrapper) subscriberOf(sub Subscription) *wrappedSubscriber {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.subscribers[sub.identity()]
}

func (w *wrapper) addSubscriber(sub Subscription) error {
	if w.subscriberOf(sub) != nil { // the call before this one has made it
		return nil
	}
	subscriber, err := w.newSubscriber(sub)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.core.life.Err() != nil { // the call was abandoned
		return errors.Join(w.core.closed, subscriber.Close())
	}
	w.subscribers[sub.identity()] = &wrappedSubscriber{subscriber, make(chan struct{}, 1)}
	return nil
}

// call runs fn, which takes no context, and stops waiting for it when ctx ends.
func call(ctx context.Context, slots chan struct{}, fn func() error) error {
	for done := make(chan error, 1); ctx.Err() == nil; {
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
		}
	}
	return ctx.Err()
}

// relay subscribes, and passes messages on until the subscriber closes its channel.
func (w *wrapper) relay(ctx context.Context, window *Window) error {
	var in <-chan *message.Message
	if err := w.withSubscriber(ctx, window.Subscription, func(subscriber message.Subscriber) (err error) {
		if in, err = subscriber.Subscribe(ctx, window.Topic); err == nil {
			context.AfterFunc(ctx, func() { w.giveBack(in) })
		}
		return err
	}); err != nil {
		return err
	}
	window.Started()
	// A subscriber counts a message as delivered once it is received, so none is received without room for it.
	for share := window.Open(ctx); window.count.Acquire(ctx, 1) == nil; {
		window.count.Release(1)
		var msg *message.Message
		select {
		case msg = <-in:
		case <-ctx.Done():
		}
		if msg == nil {
			break
		}
		shown, parent := msg.Copy(), msg.Context()                   // the subscriber may still be using the original
		forget := context.AfterFunc(parent, func() { shown.Nack() }) // the subscriber has taken it back
		if !share.Deliver(Delivery{Message: shown, Context: parent, Settle: func(acked bool) {
			forget()
			if acked {
				msg.Ack()
			} else {
				msg.Nack()
			}
		}}) {
			forget()
			msg.Nack()
		}
	}
	return nil
}

// giveBack nacks what an ended subscription still offers. Some subscribers, watermill-amqp's among
// them, hold a message until it is settled, whatever becomes of their context.
func (w *wrapper) giveBack(in <-chan *message.Message) {
	for life := w.core.life; life.Err() == nil; {
		select {
		case msg, open := <-in:
			if !open {
				return
			}
			msg.Nack()
		case <-life.Done():
		}
	}
}

func (w *wrapper) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.publisher.Close()
	for _, subscriber := range w.subscribers {
		err = errors.Join(err, subscriber.Close())
	}
	return err
}
