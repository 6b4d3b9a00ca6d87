package routertest

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/timing"
)

// transport is a broker in memory: one log, which each handler reads from its start. It takes every topic, since other services may subscribe.
//
// It marks no delivery as the first. So each message waits in its handler's SQL queue, where the harness's clock can see it.
type transport struct {
	down  atomic.Bool
	grown timing.Broadcast

	mu      sync.Mutex
	log     []carried
	readers map[string]reader // by handler

	// These are for unreliable.go.
	dice    *rand.Rand // nil while the transport is reliable
	mangled bool
	held    []carried // they come late
	letters [][]byte
	healers map[string]*heal.Healer // by service
}

func newTransport() *transport {
	return &transport{readers: map[string]reader{}, healers: map[string]*heal.Healer{}}
}

type carried struct {
	topic string
	msg   *message.Message
	cause cause
	only  string // the one handler that gets it, if it is not for all
	// dropped says that no handler gets it.
	dropped bool
}

// A cause says why a message is in the log.
type cause int

const (
	published cause = iota // by the service
	delivered              // by the test
	repeated
)

type reader struct {
	topic string
	acked int  // how much of the log it is done with
	away  bool // its consumer has stopped
}

func (r reader) unread(log []carried, handler string) (messages []*message.Message) {
	for _, c := range log[r.acked:] {
		if c.only == handler || c.only == "" && !c.dropped && c.topic == r.topic {
			messages = append(messages, c.msg)
		}
	}
	return messages
}

var errOutage = errors.New("routertest: the transport is down")

func (t *transport) carry(c carried) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case c.topic == backends.HealingTopic:
		t.letters = append(t.letters, c.msg.Payload)
	case c.cause == published:
		if heal.Peel(c.msg.Copy()).IsResent() {
			c.cause = repeated
		}
		t.log = append(t.log, t.mangle(c)...)
	default:
		t.log = append(t.log, c)
	}
	t.grown.Raise()
}

// state returns the log, which callers must not change, and where each handler is in it.
func (t *transport) state() ([]carried, map[string]reader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log, maps.Clone(t.readers)
}

// progress returns the length of the log, and whether every handler has acked all that is for it.
func (t *transport) progress() (length int, idle bool) {
	log, readers := t.state()
	for handler, r := range readers {
		if !r.away && len(r.unread(log, handler)) > 0 {
			return len(log), false
		}
	}
	return len(log), true
}

func (t *transport) Send(ctx context.Context, batch []backends.Outgoing) []error {
	err := t.Ping(ctx)
	if err == nil {
		for _, out := range batch {
			t.carry(carried{topic: out.Topic, msg: clone(out.Message), cause: published})
		}
	}
	return slices.Repeat([]error{err}, len(batch))
}

func (t *transport) Declare(_ context.Context, sub backends.Subscription) error {
	t.advance(sub, 0, false)
	return nil
}

// advance moves a handler on in the log.
func (t *transport) advance(sub backends.Subscription, by int, away bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readers[sub.Handler] = reader{sub.Topic, t.readers[sub.Handler].acked + by, away}
}

func (t *transport) Consume(ctx context.Context, sub backends.Subscription) (<-chan *message.Message, error) {
	out := make(chan *message.Message)
	t.advance(sub, 0, false)
	go func() {
		defer close(out)
		defer t.advance(sub, 0, true)
		for ctx.Err() == nil {
			grown := t.grown.Next()
			log, readers := t.state()
			r := readers[sub.Handler]
			if !offer(ctx, out, r.unread(log, sub.Handler)) {
				continue
			}
			t.advance(sub, len(log)-r.acked, false)
			select {
			case <-grown:
			case <-ctx.Done():
			}
		}
	}()
	return out, nil
}

// offer reports whether all the messages were acked. It waits only after the last, so that the engine can store them together.
func offer(ctx context.Context, out chan<- *message.Message, messages []*message.Message) bool {
	for i, msg := range messages {
		messages[i] = clone(msg)
		messages[i].SetContext(ctx)
		select {
		case out <- messages[i]:
		case <-ctx.Done():
			return false
		}
	}
	for _, msg := range messages {
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (t *transport) Ping(context.Context) error {
	if t.down.Load() {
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
