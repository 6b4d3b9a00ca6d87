package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	tendEvery = 5 * time.Second
	anyTopic  = ""
)

// topology remembers what should exist on the broker. The core knows which queues must be declared again.
type topology struct {
	losses  atomic.Uint64       // how often something was found missing
	binding *semaphore.Weighted // held while binding again, so that Remove is not undone
	tending sync.Once
	// Sets of services: the user may not declare the protected dead-letter queue; this process reads that queue.
	unprotected, collecting sync.Map

	mu        sync.Mutex
	queues    map[string]*remembered
	exchanges map[string]bool // by topic: whether it is known to be there
}

type remembered struct {
	queue
	declared atomic.Bool // the last declaration has worked
	// problem is the broker's objection to that. It stands until the next round of tending, so that the broker's log does not fill.
	problem atomic.Pointer[error]
}

func (b *Backend) remember(sub backends.Subscription) (*remembered, error) {
	if sub.Service == "" {
		return nil, backends.Refusal(errors.New("amqp: set Config.Group to subscribe"))
	}
	q, err := b.cfg.queue(sub)
	if err := cmp.Or(err, q.checkOrder()); err != nil {
		return nil, err
	}
	b.tending.Do(func() { _ = b.Go(context.Background(), b.tend) }) // a closed backend has nothing to tend
	b.mu.Lock()
	defer b.mu.Unlock()
	switch old := b.queues[q.Name]; {
	case old != nil && old.sub == q.sub:
	case old != nil && (!q.Existing || old.sub.Handler != q.sub.Handler):
		return nil, backends.Refusal(fmt.Errorf("queue %q already serves handler %q on topic %q (ordered: %t): "+
			"remove that subscription first, or name another queue", q.Name, old.sub.Handler, old.sub.Topic, old.sub.Ordered))
	default:
		b.queues[q.Name] = &remembered{queue: q}
	}
	return b.queues[q.Name], nil
}

func (t *topology) forget(q queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.queues, func(_ string, r *remembered) bool { return r.sub == q.sub })
}

// find returns the remembered queues that match, or all if match is nil.
func (t *topology) find(match func(*remembered) bool) (found []*remembered) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.queues {
		if match == nil || match(r) {
			found = append(found, r)
		}
	}
	return found
}

// binds reports whether one of our own queues should receive the topic.
func (t *topology) binds(topic string) bool {
	return len(t.find(func(r *remembered) bool { return r.sub.Topic == topic && !r.Existing })) > 0
}

// invalidate makes the next send or consumer declare what it needs first.
func (b *Backend) invalidate() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.queues {
		r.problem.Store(nil)
		b.Defer(r.sub)
	}
	for topic := range b.exchanges {
		b.exchanges[topic] = false
	}
}

// noteLoss invalidates because something was found missing. Sends under way may have reached only some subscriptions.
func (b *Backend) noteLoss() {
	b.invalidate()
	b.losses.Add(1)
}

// restore declares the queues of the topic's exchange that may be missing. If only some were bound,
// a send would be confirmed and skip the others. It returns an outage, but no objection to a queue.
func (b *Backend) restore(ctx context.Context, topic string) error {
	exchange := b.cfg.route(topic).Exchange
	for _, r := range b.find(func(r *remembered) bool { return topic == anyTopic || r.route.Exchange == exchange }) {
		if err := b.CatchUp(ctx, r.sub); err != nil && !errors.Is(err, backends.ErrFull) && !errors.Is(err, backends.ErrDenied) {
			return err
		}
	}
	return nil
}

// tend keeps the bindings in place. The broker tells a consumer when its queue is deleted, but
// nobody is told when an exchange goes and takes its bindings along.
func (b *Backend) tend(ctx context.Context) {
	timing.Every(ctx, tendEvery, func() {
		if isMissing(b.rebind(ctx)) {
			b.noteLoss()
		}
		for _, r := range b.find(nil) {
			r.problem.Store(nil)
			_ = b.CatchUp(ctx, r.sub) // the link logs an outage, and the next round tries again
		}
	})
}

// rebind binds the declared queues and their dead-letter queues again.
func (b *Backend) rebind(ctx context.Context) error {
	return b.ask(ctx, func(ctx context.Context, conn *connection) error {
		if err := b.binding.Acquire(ctx, 1); err != nil {
			return err
		}
		defer b.binding.Release(1)
		var steps []step
		services := map[string]bool{}
		for _, r := range b.find(func(r *remembered) bool { return r.declared.Load() && !r.Existing }) {
			steps = append(steps, r.binding().bind)
			if service := r.sub.Service; !services[service] && !r.sub.Transient {
				services[service], steps = true, append(steps, b.bindDeadLetters(service))
			}
		}
		return conn.call(ctx, steps...)
	})
}
