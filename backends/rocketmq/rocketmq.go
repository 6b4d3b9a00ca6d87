// Package rocketmq is Millrace's transport for Apache RocketMQ 5.
//
// It delivers at least once. A send succeeds only when the topic has a consumer group and the broker
// has answered SEND_OK. A subscription is a consumer group, and the messages of one key share one of
// the topic's queues. Tags and keys travel as RocketMQ's own, so its tools and its other clients see them.
//
// Pass [Transport] to router.WithTransports, or call its New to get a Watermill publisher and subscriber.
// The backend connects when it is first used, and reconnects by itself.
//
// Metadata arrives exactly as it was sent. What cannot be a user property, such as an empty value or RocketMQ's own name DELAY,
// travels in the property MILLRACE as a URL query. The sharding key is __SHARDINGKEY, and SHARDING_KEY for the Go client.
// If a foreign message has both that and KEYS, the sharding key counts, and the metadata millrace_rocketmq_keys has the other.
//
// Consumers keep notes as offsets of the queue ids from 1,048,576 on, which show in the broker's consumerOffset.json.
// A broker that is killed forgets its last 5 s of offsets. If those were a group's first, sends are unroutable until its service connects again.
// Removing a subscription empties an existing group, which still collects until its owner deletes it.
// Without a router the backend has no database, so a new process does not know of a broker that is away.
package rocketmq

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
)

// Transport is the kind "rocketmq". Its URLs name the name servers, as rocketmq://access-key:secret-key@host:9876,
// or with rocketmqs:// for TLS. Its backend is also a [backends.Manager], a [backends.Inspector] and a [message.SubscribeInitializer].
var Transport = backends.Transport{Kind: "rocketmq", New: newBackend}

type backend struct {
	*backends.Core
	cfg    config
	client *remoting.Client // each consumer has another, because a broker knows a member by its connection
	routes *routes

	routable sync.Map // a topic -> the time when it was last seen to have a group
	failed   sync.Map // a broker -> the time when a send to it last failed
}

var (
	_ backends.Manager   = (*backend)(nil)
	_ backends.Inspector = (*backend)(nil)
)

func newBackend(settings backends.Settings) (backends.Backend, error) {
	cfg, err := newConfig(settings)
	if err != nil {
		return nil, fmt.Errorf("rocketmq: %w", err)
	}
	b := &backend{cfg: cfg, client: remoting.NewClient(cfg.connection)}
	b.Core = backends.NewCore(b, backends.Driver{
		Name: "rocketmq", Group: cfg.Service, Logger: cfg.Logger, PrefetchBytes: envelope.DefaultPrefetchBytes, AwaitStart: true,
		Declare: b.declare, Send: b.send, Consumer: b.consumer, Ping: b.ping, Close: func() error { b.client.Close(); return nil },
	})
	b.routes = &routes{client: b.client, nameServers: cfg.nameServers, cluster: cfg.cluster, start: b.Go, known: map[string]*route{}, layouts: newLayouts(cfg.Memory)}
	return b, nil
}

func (b *backend) Traits() backends.Traits {
	return backends.Traits{System: "rocketmq", OneQueue: true, AckDelay: 5 * commitGap}
}

// ping succeeds if a broker answers. It needs no name server once it knows a broker.
func (b *backend) ping(ctx context.Context) error {
	answers := func(ctx context.Context, broker remoting.Share) (bool, error) {
		err := b.client.Ping(ctx, broker.Addr)
		return err == nil, err
	}
	if found, _ := anyOf(ctx, b.routes.knownMasters(), answers); found {
		return nil
	}
	if _, err := b.routes.brokers(ctx); err != nil {
		return err
	}
	_, err := anyOf(ctx, b.routes.knownMasters(), answers)
	return err
}

// anyOf asks all brokers at once, so that a silent one holds up nothing. If none says yes, it returns the first error.
func anyOf(ctx context.Context, brokers shares, ask func(context.Context, remoting.Share) (bool, error)) (found bool, failure error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan func(), len(brokers))
	for _, broker := range brokers {
		go func() {
			yes, err := ask(ctx, broker)
			answers <- func() { found, failure = yes, cmp.Or(failure, err) }
		}()
	}
	for range brokers {
		if (<-answers)(); found {
			return true, nil
		}
	}
	return false, failure
}
