package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// topology remembers what should exist on the broker, and when each part was last declared.
type topology struct {
	cfg    Config
	lock   chan struct{} // held while restoring, so that the work is done once and Remove is not undone
	epoch  atomic.Uint64 // what was declared in an earlier epoch may be gone
	losses atomic.Uint64 // how often something was found missing

	mu          sync.Mutex
	queues      map[string]*remembered
	exchanges   map[string]uint64          // by topic: the epoch of the last declaration
	deadLetters map[string]deadLetterState // by service
}

type remembered struct {
	queue
	epoch   uint64
	problem error // the broker's answer to the last declaration
}

func newTopology(cfg Config) *topology {
	t := &topology{cfg: cfg, lock: make(chan struct{}, 1)}
	t.queues, t.exchanges, t.deadLetters = map[string]*remembered{}, map[string]uint64{}, map[string]deadLetterState{}
	t.invalidate()
	return t
}

// invalidate makes the next send or consumer declare everything first.
func (t *topology) invalidate() { t.epoch.Add(1) }

// noteLoss invalidates because something was found missing. Sends under way may have reached only some subscriptions.
func (t *topology) noteLoss() {
	t.invalidate()
	t.losses.Add(1)
}

func (t *topology) remember(q queue) (*remembered, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q.sub.Prefetch, q.sub.PrefetchBytes = 0, 0
	old := t.queues[q.Name]
	switch {
	case old != nil && old.sub == q.sub:
		return old, nil
	case old != nil && (!q.Existing || old.sub.Handler != q.sub.Handler):
		return nil, refused(fmt.Errorf("queue %q already serves handler %q on topic %q (ordered: %t): "+
			"remove that subscription first, or name another queue", q.Name, old.sub.Handler, old.sub.Topic, old.sub.Ordered))
	}
	t.queues[q.Name] = &remembered{queue: q}
	return t.queues[q.Name], nil
}

func (t *topology) forget(q queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q.sub.Prefetch, q.sub.PrefetchBytes = 0, 0
	if old := t.queues[q.Name]; old != nil && old.sub == q.sub {
		delete(t.queues, q.Name)
	}
}

// find returns the remembered queues that match. match runs under the lock.
func (t *topology) find(match func(*remembered) bool) []*remembered {
	t.mu.Lock()
	defer t.mu.Unlock()
	var found []*remembered
	for _, r := range t.queues {
		if match(r) {
			found = append(found, r)
		}
	}
	return found
}

// binds reports whether one of our own queues should receive the topic.
func (t *topology) binds(topic string) bool {
	return len(t.find(func(r *remembered) bool { return r.sub.Topic == topic && !r.Existing })) > 0
}

// exclusively runs fn while no other restoring goes on.
func (t *topology) exclusively(ctx context.Context, fn func() error) error {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
		return fn()
	case <-ctx.Done():
		return noAnswer(ctx)
	}
}

// declare declares one queue and notes the broker's answer. It also reports whether there was one.
func (t *topology) declare(ctx context.Context, conn *connection, r *remembered) (answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	epoch := t.epoch.Load()
	err = conn.call(ctx, func(ch *amqp091.Channel) error {
		return r.declare(ch, func() error { return t.declareDeadLetters(conn, ch, r.sub.Service) })
	})
	answered = err == nil || isObjection(err) || isDenial(err) || hasCode(err, amqp091.NotFound)
	err = r.explain(err)
	if !answered {
		return false, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.epoch, r.problem = epoch, err
	if err == nil && !r.Existing {
		t.exchanges[r.sub.Topic] = epoch
	}
	return true, err
}

// restore declares every queue that may be missing. One that the broker objects to holds up only its own topic.
func (t *topology) restore(ctx context.Context, conn *connection) error {
	stale := func(r *remembered) bool { return r.epoch != t.epoch.Load() }
	if len(t.find(stale)) == 0 {
		return nil
	}
	return t.exclusively(ctx, func() error {
		for _, r := range t.find(stale) {
			if answered, err := t.declare(ctx, conn, r); !answered {
				return err
			}
		}
		return nil
	})
}

// restoreFor calls restore, and then returns the broker's objection to r, if it had one.
func (t *topology) restoreFor(ctx context.Context, conn *connection, r *remembered) error {
	if err := t.restore(ctx, conn); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return r.problem
}

// admit returns the answer for a topic's messages if they cannot be sent now, and otherwise nil.
func (t *topology) admit(ctx context.Context, conn *connection, topic string) error {
	if err := t.declareExchange(ctx, conn, topic); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.queues {
		if r.sub.Topic == topic && r.problem != nil {
			// Sending now would serve the topic's other handlers and skip this one.
			if errors.Is(r.problem, backends.ErrDenied) {
				return fmt.Errorf("the topic waits for a subscription: %w", r.problem)
			}
			return fmt.Errorf("%w: the topic waits for a subscription: %s", backends.ErrFull, r.problem.Error())
		}
	}
	return nil
}

func (t *topology) declareExchange(ctx context.Context, conn *connection, topic string) error {
	epoch := t.epoch.Load()
	t.mu.Lock()
	known := t.exchanges[topic] == epoch
	t.mu.Unlock()
	if known {
		return nil
	}
	if err := envelope.CheckName("topic", topic); err != nil {
		return refused(err)
	}
	if err := prepareExchange(ctx, conn, t.cfg.route(topic)); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exchanges[topic] = epoch
	return nil
}

// prepareExchange makes sure that a publisher's exchange is there. Someone else may have declared it,
// so a user who may only write to it can still publish.
func prepareExchange(ctx context.Context, conn *connection, route Topic) error {
	err := conn.call(ctx, route.declare)
	if isDenial(err) && !route.Existing {
		theirs := route
		theirs.Existing = true
		if conn.call(ctx, theirs.declare) == nil {
			return nil
		}
		return denied(err, fmt.Sprintf("configure and write on exchange %q (write is enough once the exchange exists)", route.Exchange))
	}
	switch {
	case isDenial(err):
		return route.publishGrant(err)
	case isMissing(err):
		return fmt.Errorf("%w: exchange %q is configured as existing and is not there", backends.ErrUnroutable, route.Exchange)
	case isObjection(err): // not the fault of any message, so none may become poison
		return fmt.Errorf("%w: the topic waits for exchange %q: match the broker in the config, or mark the topic as existing: %s",
			backends.ErrFull, route.Exchange, err.Error())
	}
	return err
}
