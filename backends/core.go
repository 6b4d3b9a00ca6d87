package backends

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/timing"
)

// Core makes a [Backend] of a [Driver]. It has all that does not depend on the transport: late declarations,
// the window of unacknowledged messages, reconnecting, shutdown, and Watermill's publisher and subscriber.
type Core struct {
	driver Driver
	owner  Backend
	closed error
	lanes  lanes

	life     context.Context
	end      context.CancelFunc
	calls    sync.WaitGroup
	closing  sync.Once
	mu       sync.Mutex // also orders the start of a call against Close
	deferred map[Subscription]*deferred
	failing  map[*Window]error // consumers whose last session has failed
	epoch    atomic.Uint64     // counts the calls of Defer. What was being declared during one may be gone again.
}

var _ message.SubscribeInitializer = (*Core)(nil)

// NewCore does not connect. The owner is the backend that embeds the core, or nil if the core itself is the backend.
func NewCore(owner Backend, driver Driver) *Core {
	driver.Logger = mask.Logger(driver.Logger)
	if driver.Redeclare == nil {
		driver.Redeclare = driver.Declare
	}
	c := &Core{
		driver: driver, owner: owner, closed: fmt.Errorf("%s: the backend is closed", driver.Name),
		lanes: lanes{byName: map[laneName]*lane{}}, deferred: map[Subscription]*deferred{}, failing: map[*Window]error{},
	}
	if owner == nil {
		c.owner = c
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Begin starts a call that the core does not make itself, such as one of a [Manager]. Close ends its context, and waits for done.
func (c *Core) Begin(ctx context.Context) (_ context.Context, done func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, nil, c.closed
	}
	c.calls.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(c.life, cancel)
	return ctx, func() { forget(); cancel(); c.calls.Done() }, nil
}

// Go runs work in the background until ctx ends or the backend closes. It fails only after Close.
func (c *Core) Go(ctx context.Context, work func(context.Context)) error {
	ctx, done, err := c.Begin(ctx)
	if err == nil {
		go func() {
			defer done()
			work(ctx)
		}()
	}
	return err
}

// Close ends the consumers, as the end of their contexts would, and disconnects. It does not wait for handlers. Closing twice is no error.
func (c *Core) Close() (err error) {
	c.closing.Do(func() {
		c.mu.Lock()
		c.end()
		c.mu.Unlock()
		if c.calls.Wait(); c.driver.Close != nil {
			err = c.driver.Close()
		}
	})
	return err
}

// Ping implements [Backend].
func (c *Core) Ping(ctx context.Context) error {
	ctx, done, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	if c.driver.Ping == nil {
		return ctx.Err()
	}
	return c.driver.Ping(ctx)
}

// Publish sends messages and waits for the transport's answers, under the first message's context.
func (c *Core) Publish(topic string, messages ...*message.Message) error {
	return Publish(c.Send, topic, messages...)
}

// Subscribe declares and consumes the topic in the backend's own group, with the topic as the handler. It works while the transport is away.
func (c *Core) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if err := c.Declare(ctx, c.inGroup(topic)); errors.Is(err, ErrRefused) {
		return nil, err
	}
	return c.Consume(ctx, c.inGroup(topic))
}

// SubscribeInitialize declares what Subscribe reads, so that it starts to collect.
func (c *Core) SubscribeInitialize(topic string) error {
	return c.Declare(context.Background(), c.inGroup(topic))
}

func (c *Core) inGroup(topic string) Subscription {
	return Subscription{Service: c.driver.Group, Handler: topic, Topic: topic}
}

// A deferred subscription is still wanted, but its declaration has failed or may be gone.
type deferred struct {
	Subscription
	turn *semaphore.Weighted // held during a try
	err  error               // of the last try, under the core's mutex
}

func (s Subscription) identity() Subscription {
	s.Prefetch, s.PrefetchBytes = 0, 0
	return s
}

// Declare implements [Backend]. After an outage or a denial it keeps trying, and sends nothing to the topic until it has succeeded.
func (c *Core) Declare(ctx context.Context, sub Subscription) error {
	ctx, done, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err = c.try(ctx, sub, c.driver.Declare); err != nil && !errors.Is(err, ErrRefused) && c.addDeferred(sub, err) {
		c.calls.Go(func() {
			for pauses := timing.Backoff(); timing.Sleep(c.life, pauses.NextBackOff()) == nil; {
				if c.CatchUp(c.life, sub) == nil {
					return
				}
			}
		})
	}
	return err
}

// Defer says that the transport may have lost a subscription. It is declared again before its topic's next send, or by [Core.CatchUp].
func (c *Core) Defer(sub Subscription) {
	c.epoch.Add(1)
	c.addDeferred(sub, nil)
}

// CatchUp declares a subscription now, if it is deferred.
func (c *Core) CatchUp(ctx context.Context, sub Subscription) error {
	err := c.tryDeferred(ctx, sub, c.driver.Redeclare)
	if errors.Is(err, ErrRefused) {
		return lateRefusal(err.Error())
	}
	return err
}

// A lateRefusal is an outage of the subscription's topic. As an ErrRefused, it would make poison of the topic's messages.
type lateRefusal string

func (r lateRefusal) Error() string { return string(r) }
func (lateRefusal) Unwrap() error   { return ErrDenied }

// SubscribeError says why a subscription cannot be declared or consumed now, or returns nil.
// It leaves out outages, unless the driver has no Ping by which an operator could see them.
func (c *Core) SubscribeError(sub Subscription) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var causes []error
	if d := c.deferred[sub.identity()]; d != nil {
		causes = append(causes, d.err)
	}
	for w, err := range c.failing {
		if w.identity() == sub.identity() {
			causes = append(causes, err)
		}
	}
	for _, err := range causes {
		if err != nil && (!isOutage(err) || c.driver.Ping == nil) {
			return err
		}
	}
	return nil
}

// Forget stops the tries to declare a subscription. A [Manager] calls it before it removes one.
func (c *Core) Forget(ctx context.Context, sub Subscription) error {
	return c.tryDeferred(ctx, sub, func(context.Context, Subscription) error { return nil })
}

// catchUpTopic makes the declarations that a topic still lacks.
func (c *Core) catchUpTopic(ctx context.Context, topic string) error {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.deferred))
	c.mu.Unlock()
	for _, d := range all {
		if d.Topic == topic || c.driver.mayCover != nil && c.driver.mayCover(d.Topic, topic) {
			if err := c.CatchUp(ctx, d.Subscription); err != nil {
				return fmt.Errorf("declare handler %q: %w", d.Handler, err)
			}
		}
	}
	return nil
}

// tryDeferred is try for one caller at a time, and only while the subscription is deferred.
func (c *Core) tryDeferred(ctx context.Context, sub Subscription, declare func(context.Context, Subscription) error) error {
	d := c.findDeferred(sub)
	if d == nil {
		return nil
	}
	if err := d.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.turn.Release(1)
	if c.findDeferred(sub) != d {
		return nil
	}
	return c.try(ctx, sub, declare)
}

// try calls declare. After a success the subscription is no longer deferred.
func (c *Core) try(ctx context.Context, sub Subscription, declare func(context.Context, Subscription) error) error {
	epoch := c.epoch.Load()
	err := declare(ctx, sub)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && epoch == c.epoch.Load() {
		delete(c.deferred, sub.identity())
	} else if d := c.deferred[sub.identity()]; d != nil && ctx.Err() == nil {
		d.err = err
	}
	return err
}

func (c *Core) addDeferred(sub Subscription, cause error) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if isNew = c.deferred[sub.identity()] == nil; isNew {
		c.deferred[sub.identity()] = &deferred{sub, semaphore.NewWeighted(1), cause}
	}
	return isNew
}

func (c *Core) findDeferred(sub Subscription) *deferred {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deferred[sub.identity()]
}
