package routertest

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

// This file is the transport as the router sees it: a [backends.Backend].

var errOutage = errors.New("routertest: the transport is down")

func (t *transport) Send(_ context.Context, batch []backends.Outgoing) []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.now.down {
		return slices.Repeat([]error{errOutage}, len(batch))
	}
	for _, out := range batch {
		t.carry(carried{backends.Outgoing{Topic: out.Topic, Message: clone(out.Message)}, true})
	}
	return make([]error, len(batch))
}

// Declare gives the handler what was sent before the router started, too.
func (t *transport) Declare(_ context.Context, sub backends.Subscription) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inboxes[sub.Handler] != nil {
		return nil
	}
	in := &inbox{topic: sub.Topic, filled: timing.NewSignal()}
	t.inboxes[sub.Handler] = in
	for _, c := range t.carried {
		if c.Topic == sub.Topic {
			t.enqueue(in, delivery{c.Message, true})
		}
	}
	return nil
}

func (t *transport) Consume(ctx context.Context, sub backends.Subscription) (<-chan *message.Message, error) {
	var in *inbox
	t.locked(func() { in = t.inboxes[sub.Handler] })
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		for in.filled.Wait(ctx) == nil {
			var batch []delivery
			t.locked(func() { batch, in.waiting = in.waiting, nil })
			for _, d := range batch {
				msg := clone(d.msg)
				// Without the mark it waits in the handler's SQL queue, where the harness's clock can see it.
				if msg.SetContext(ctx); d.first && !t.isGated(sub.Handler) {
					msg.SetContext(backends.WithFirstDelivery(ctx))
				}
				select {
				case out <- msg:
					go t.awaitAck(ctx, sub.Handler, msg, d.msg)
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return out, nil
}

func (t *transport) awaitAck(ctx context.Context, handler string, msg, original *message.Message) {
	select {
	case <-msg.Nacked():
		t.redeliver(handler, original)
	case <-msg.Acked():
	case <-ctx.Done():
	}
	t.locked(func() {
		t.inboxes[handler].unacked--
		t.now.unacked--
	})
}

func (t *transport) Ping(context.Context) error {
	if t.state().down {
		return errOutage
	}
	return nil
}

func (t *transport) Publish(topic string, messages ...*message.Message) error {
	return backends.Publish(t.Send, topic, messages...)
}

func (t *transport) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return nil, errors.New("routertest: only the router's handlers can subscribe")
}

func (t *transport) Close() error { return nil }

// clone copies the payload too, as a real transport would.
func clone(msg *message.Message) *message.Message {
	c := msg.Copy()
	c.Payload = slices.Clone(c.Payload)
	return c
}
