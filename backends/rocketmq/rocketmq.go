// Package rocketmq is Millrace's transport for Apache RocketMQ 5.
//
// It delivers at least once. A send succeeds only when the topic has a consumer group and the broker
// has answered SEND_OK. A subscription is a consumer group, and the messages of one key share one of
// the topic's queues. Tags and keys travel as RocketMQ's own, so its tools and its other clients see them.
//
// Pass [Transport] to router.WithTransports, or call its New to get a Watermill publisher and subscriber.
// The backend connects when it is first used, and reconnects by itself.
package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

// Transport is the kind "rocketmq". Its URLs name the name servers, as rocketmq://access-key:secret-key@host:9876,
// or with rocketmqs:// for TLS. Its backend is also a [backends.Manager] and a [message.SubscribeInitializer].
var Transport = backends.Transport{Kind: "rocketmq", New: newBackend}

type backend struct {
	cfg    config
	client *remoting.Client // each consumer has another, because a broker knows a member by its connection
	routes *routes

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu         sync.Mutex // also orders the start of a worker against Close
	undeclared map[subscription]bool
	routable   map[string]time.Time // when each topic was last seen to have a group
	inspected  map[string]bool      // the brokers whose settings have been looked at
}

var (
	_ backends.Manager             = (*backend)(nil)
	_ message.SubscribeInitializer = (*backend)(nil)
)

func newBackend(settings backends.Settings) (backends.Backend, error) {
	cfg, err := newConfig(settings)
	if err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	b := &backend{
		cfg: cfg, client: remoting.NewClient(cfg.connection),
		undeclared: map[subscription]bool{}, routable: map[string]time.Time{}, inspected: map[string]bool{},
	}
	b.life, b.end = context.WithCancel(context.Background())
	b.routes = &routes{client: b.client, nameServers: cfg.nameServers, cluster: cfg.cluster, start: b.start, known: map[string]*route{}}
	return b, nil
}

func (b *backend) Traits() backends.Traits {
	return backends.Traits{System: "rocketmq", OneQueue: true, AckDelay: 10 * commitGap}
}

func (b *backend) Publish(topic string, messages ...*message.Message) error {
	return backends.Publish(b.Send, topic, messages...)
}

// Subscribe declares and consumes the group "service|topic". It works while the broker is down.
func (b *backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	sub := b.ownSubscription(topic)
	if err := b.Declare(ctx, sub); errors.Is(err, backends.ErrRefused) {
		return nil, err
	}
	return b.Consume(ctx, sub)
}

func (b *backend) SubscribeInitialize(topic string) error {
	return b.Declare(context.Background(), b.ownSubscription(topic))
}

func (b *backend) ownSubscription(topic string) backends.Subscription {
	return backends.Subscription{Service: b.cfg.Service, Handler: topic, Topic: topic}
}

// Ping succeeds if a broker answers. It needs no name server once it knows a broker.
func (b *backend) Ping(ctx context.Context) error {
	for _, addr := range b.routes.knownMasters() {
		if b.client.Ping(ctx, addr) == nil {
			return nil
		}
	}
	brokers, err := b.routes.brokers(ctx)
	for _, broker := range brokers {
		if err = b.client.Ping(ctx, broker.Master()); err == nil {
			break
		}
	}
	return err
}

// Close ends the consumers, as the end of their contexts would, and disconnects. Closing twice is no error.
func (b *backend) Close() error {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.client.Close()
	b.workers.Wait()
	return nil
}

// start runs work, whose context ends when the backend closes.
func (b *backend) start(work func(context.Context)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return remoting.ErrClosed
	}
	b.workers.Go(func() { work(b.life) })
	return nil
}
