package backends

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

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
}

var _ message.SubscribeInitializer = (*Core)(nil)

// NewCore does not connect. The owner is the backend that embeds the core, or nil if the core itself is the backend.
func NewCore(owner Backend, driver Driver) *Core {
	driver.Logger = mask.Logger(driver.Logger)
	c := &Core{
		driver: driver, owner: owner, closed: fmt.Errorf("%s: the backend is closed", driver.Name),
		lanes: lanes{byName: map[laneName]*lane{}}, deferred: map[Subscription]*deferred{},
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

// A deferred subscription is one whose declaration has failed, and is still wanted.
type deferred struct {
	Subscription
	turn chan struct{} // held during a try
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
	err = c.driver.Declare(ctx, sub)
	d := &deferred{sub, make(chan struct{}, 1)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil || errors.Is(err, ErrRefused) || c.driver.Redeclares {
		delete(c.deferred, sub.identity())
	} else if c.deferred[sub.identity()] == nil {
		c.deferred[sub.identity()] = d
		c.calls.Go(func() {
			for pauses := timing.Backoff(); timing.Sleep(c.life, pauses.NextBackOff()) == nil; {
				if c.declareLate(c.life, d) == nil {
					return
				}
			}
		})
	}
	return err
}

// declareLate returns nil once the subscription is no longer deferred.
func (c *Core) declareLate(ctx context.Context, d *deferred) error {
	return c.resolve(ctx, d, func() error {
		err := c.driver.Declare(ctx, d.Subscription)
		if errors.Is(err, ErrRefused) { // the subscription's refusal is not a message's
			c.driver.Logger.Error("the transport refuses a subscription", "transport", c.driver.Name, "handler", d.Handler, "topic", d.Topic, "error", err)
			return nil
		}
		return err
	})
}

// resolve calls try, one caller at a time, if d is still deferred. A success ends that.
func (c *Core) resolve(ctx context.Context, d *deferred, try func() error) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(c.findDeferred(func(other *deferred) bool { return other == d })) == 0 {
		return nil
	}
	err := try()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.deferred[d.identity()] == d {
		delete(c.deferred, d.identity())
	}
	return err
}

func (c *Core) findDeferred(match func(*deferred) bool) (found []*deferred) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.deferred {
		if match(d) {
			found = append(found, d)
		}
	}
	return found
}

// catchUp makes the declarations that a topic still lacks.
func (c *Core) catchUp(ctx context.Context, topic string) error {
	for _, d := range c.findDeferred(func(d *deferred) bool {
		return d.Topic == topic || c.driver.mayCover != nil && c.driver.mayCover(d.Topic, topic)
	}) {
		if err := c.declareLate(ctx, d); err != nil {
			return fmt.Errorf("declare handler %q: %w", d.Handler, err)
		}
	}
	return nil
}

// Forget stops the tries to declare a subscription. A [Manager] calls it before it removes one.
func (c *Core) Forget(ctx context.Context, sub Subscription) (err error) {
	for _, d := range c.findDeferred(func(d *deferred) bool { return d.identity() == sub.identity() }) {
		err = c.resolve(ctx, d, func() error { return nil })
	}
	return err
}
