package routertest

import (
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/router"
)

// transport is a broker in memory. It takes every topic, since other services may subscribe.
type transport struct {
	handlers map[string]router.HandlerConfig

	mu      sync.Mutex
	carried []carried
	inboxes map[string]*inbox // by handler
	now     transportState
}

type carried struct {
	backends.Outgoing
	published bool // by the service, and not by Deliver
}

type transportState struct {
	down              bool
	unacked, enqueued int
}

// An inbox holds what one handler has not been given yet.
type inbox struct {
	topic   string
	waiting []delivery
	unacked int
	filled  timing.Signal
}

type delivery struct {
	msg   *message.Message
	first bool
}

func newTransport(handlers map[string]router.HandlerConfig) *transport {
	return &transport{inboxes: map[string]*inbox{}, handlers: handlers}
}

// isGated reports whether the handler has a rate limit or a breaker.
func (t *transport) isGated(handler string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.handlers[handler]
	return h.Rate != 0 || h.Breaker != router.BreakerConfig{}
}

func (t *transport) locked(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn()
}

func (t *transport) state() (s transportState) {
	t.locked(func() { s = t.now })
	return s
}

func (t *transport) history() (all []carried) {
	t.locked(func() { all = slices.Clone(t.carried) })
	return all
}

// topics returns the topic of each handler.
func (t *transport) topics() map[string]string {
	topics := map[string]string{}
	t.locked(func() {
		for handler, in := range t.inboxes {
			topics[handler] = in.topic
		}
	})
	return topics
}

// busy names the handlers that have a message to finish.
func (t *transport) busy() (handlers []string) {
	t.locked(func() {
		for handler, in := range t.inboxes {
			if in.unacked > 0 {
				handlers = append(handlers, handler)
			}
		}
	})
	return handlers
}

// carry, fanOut and enqueue need the lock.
func (t *transport) carry(c carried) {
	t.carried = append(t.carried, c)
	t.fanOut(c)
}

func (t *transport) fanOut(c carried) {
	for _, in := range t.inboxes {
		if in.topic == c.Topic {
			t.enqueue(in, delivery{c.Message, true})
		}
	}
}

func (t *transport) enqueue(in *inbox, d delivery) {
	in.waiting = append(in.waiting, d)
	in.unacked++
	t.now.unacked++
	t.now.enqueued++
	in.filled.Raise()
}

func (t *transport) redeliver(handler string, msg *message.Message) {
	t.locked(func() { t.enqueue(t.inboxes[handler], delivery{msg: msg}) })
}
