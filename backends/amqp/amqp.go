// Package amqp is Millrace's transport for RabbitMQ.
//
// It delivers at least once. A send succeeds only when the broker has routed the message and
// confirmed it. By default a topic is a durable fanout exchange of the same name, and a
// subscription is a quorum queue bound to it. Messages have watermill-amqp's wire format, so stock
// publishers and subscribers interoperate.
//
// A [Backend] connects when it is first used, reconnects by itself, and puts back the queues,
// exchanges and bindings of its subscriptions when they go missing.
package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/defaults"
	"github.com/millrace-go/millrace/internal/mask"
)

const (
	callTimeout  = 5 * time.Second  // for one declaration or question
	sendTimeout  = 30 * time.Second // for a send whose context has no deadline
	closeTimeout = time.Second      // for closing one channel or connection
)

// Backend is a RabbitMQ transport. It is safe for concurrent use.
type Backend struct {
	cfg      Config
	topology *topology
	dialer   *dialer
	denials  denials
	// The broker stops reading from a publishing connection under an alarm, so acks need another.
	publishing, consuming *link

	life    context.Context
	end     context.CancelFunc
	mu      sync.Mutex // orders the start of a worker against Close
	workers sync.WaitGroup
	tending sync.Once
	closing sync.Once
}

var (
	_ backends.Backend             = (*Backend)(nil)
	_ backends.Manager             = (*Backend)(nil)
	_ backends.DeadLetterSource    = (*Backend)(nil)
	_ message.SubscribeInitializer = (*Backend)(nil)
)

// New checks cfg and returns a backend. It does not connect, so it works while the broker is down.
func New(cfg Config) (*Backend, error) {
	cfg.Logger = mask.Logger(cfg.Logger)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, defaults.MaxPayload)
	cfg.QueueType = cmp.Or(cfg.QueueType, quorum)
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("amqp: %w", err)
	}
	b := &Backend{cfg: cfg, topology: newTopology(cfg), denials: denials{last: map[string]time.Time{}}}
	b.dialer = &dialer{cfg: cfg, connected: b.topology.invalidate}
	b.publishing, b.consuming = b.dialer.link("publishing"), b.dialer.link("consuming")
	b.life, b.end = context.WithCancel(context.Background())
	return b, nil
}

// Publish sends messages and waits for the broker's confirms, under the first message's context.
func (b *Backend) Publish(topic string, messages ...*message.Message) error {
	return backends.Publish(b.Send, topic, messages...)
}

// Subscribe declares and consumes the queue "group/topic". It works while the broker is down.
func (b *Backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	sub, err := b.groupSubscription(topic)
	if err != nil {
		return nil, err
	}
	if err := b.Declare(ctx, sub); errors.Is(err, backends.ErrRefused) {
		return nil, err
	}
	return b.Consume(ctx, sub)
}

// SubscribeInitialize declares the queue that [Backend.Subscribe] reads, so that it starts collecting.
func (b *Backend) SubscribeInitialize(topic string) error {
	sub, err := b.groupSubscription(topic)
	if err != nil {
		return err
	}
	return b.Declare(context.Background(), sub)
}

func (b *Backend) groupSubscription(topic string) (backends.Subscription, error) {
	if b.cfg.Group == "" {
		return backends.Subscription{}, errors.New("amqp: set Config.Group to subscribe")
	}
	return backends.Subscription{Service: b.cfg.Group, Handler: topic, Topic: topic}, nil
}

// Traits describes RabbitMQ to the code above the backend: see [backends.TraitsOf].
func (b *Backend) Traits() backends.Traits {
	return backends.Traits{System: "rabbitmq", FinalRemove: true}
}

// Ping makes a round trip on the publishing connection. It also fails while an alarm blocks that connection.
func (b *Backend) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := b.readyToSend(ctx)
	if err != nil {
		return err
	}
	return conn.call(ctx, func(*amqp091.Channel) error { return nil })
}

// Close ends the consumers, as the end of their contexts would, and disconnects. It waits neither
// for handlers nor for a broker that does not answer. Closing twice is no error.
func (b *Backend) Close() error {
	b.closing.Do(func() {
		b.mu.Lock()
		b.end()
		b.mu.Unlock()

		var links sync.WaitGroup
		links.Go(b.publishing.close)
		b.workers.Wait()
		b.consuming.close()
		links.Wait()
	})
	return nil
}

// start runs work until ctx ends or the backend closes.
func (b *Backend) start(ctx context.Context, work func(context.Context)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return errClosed
	}
	b.workers.Go(func() {
		ctx, cancel := b.untilClosed(ctx)
		defer cancel()
		work(ctx)
	})
	return nil
}

func (b *Backend) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(b.life, cancel)
	return ctx, func() { stop(); cancel() }
}
