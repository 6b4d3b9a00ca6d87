// Package kafka is Millrace's transport for Apache Kafka. Pass [Transport] to router.WithTransports,
// or call its New for a backend that is also a Watermill publisher and subscriber.
//
// It delivers at least once. A send succeeds only when a consumer group reads the topic and all
// in-sync replicas have the record. A subscription is the consumer group "service/handler".
// Records have watermill-kafka's wire format, so stock publishers and subscribers interoperate.
//
// The backend connects when it is first used, and reconnects by itself. It is also a [backends.Manager].
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/defaults"
	"github.com/millrace-go/millrace/internal/mask"
)

// Transport is the transport of the kind "kafka". Its URLs have the form
// kafka://user:password@host:9092?mechanism=scram-sha-512, with kafkas:// for TLS.
// Only the host is required.
var Transport = backends.Transport{Kind: "kafka", New: newBackend}

const (
	callTimeout  = 10 * time.Second // for one declaration or question
	sendTimeout  = 30 * time.Second // for a send whose context has no deadline
	closeTimeout = 3 * time.Second  // for a consumer's last commit, and again for leaving its group
)

type backend struct {
	cfg     backends.Settings
	names   names
	log     *clientLog
	options []kgo.Opt // what every client has

	life    context.Context
	end     context.CancelFunc
	calls   sync.WaitGroup
	closing sync.Once

	// The first call sets these.
	client *kgo.Client
	admin  *kadm.Client

	together, alone producer // alone is for records that must have a batch to themselves

	mu            sync.Mutex
	routes        map[string]*route // by Kafka's name for the topic
	registrations map[target]*registration
}

var (
	_ backends.Manager             = (*backend)(nil)
	_ message.SubscribeInitializer = (*backend)(nil)
)

func newBackend(cfg backends.Settings) (backends.Backend, error) {
	cfg.Logger = mask.Logger(cfg.Logger)
	cfg.Partitions = cmp.Or(cfg.Partitions, defaultPartitions)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, defaults.MaxPayload)
	cfg.Lease = cmp.Or(cfg.Lease, defaults.Lease)
	options, badURL := connectOptions(cfg)
	names, badName := newNames(cfg)
	if err := errors.Join(badURL, badName, checkNumbers(cfg)); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	b := &backend{
		cfg: cfg, names: names, log: newClientLog(cfg.Logger),
		routes: map[string]*route{}, registrations: map[target]*registration{},
	}
	b.options = slices.Concat(options, []kgo.Opt{kgo.WithLogger(b.log)})
	b.together = producer{backend: b, batchLimit: b.batchLimit}
	b.alone = producer{backend: b, batchLimit: func(string) int32 { return b.largestRecord() }}
	b.life, b.end = context.WithCancel(context.Background())
	return b, nil
}

// begin starts a call. Close ends the call's context, and waits for done.
func (b *backend) begin(ctx context.Context) (_ context.Context, done func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return nil, nil, errClosed
	}
	if b.client == nil {
		if b.client, err = b.newClient(); err != nil {
			return nil, nil, fmt.Errorf("kafka: %w", err)
		}
		b.admin = kadm.NewClient(b.client)
	}
	b.calls.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(b.life, cancel)
	return ctx, func() { forget(); cancel(); b.calls.Done() }, nil
}

func (b *backend) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(b.options, options)...)
}

// Publish sends messages and waits for the broker's answers, under the first message's context.
func (b *backend) Publish(topic string, messages ...*message.Message) error {
	return backends.Publish(b.Send, topic, messages...)
}

// Subscribe declares and consumes the group "service/topic". It works while the broker is down.
func (b *backend) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	sub := backends.Subscription{Service: b.cfg.Service, Handler: topic, Topic: topic}
	if err := b.Declare(ctx, sub); errors.Is(err, backends.ErrRefused) {
		return nil, err
	}
	return b.Consume(ctx, sub)
}

// SubscribeInitialize declares the group that Subscribe reads, so that it starts collecting.
func (b *backend) SubscribeInitialize(topic string) error {
	return b.Declare(context.Background(), backends.Subscription{Service: b.cfg.Service, Handler: topic, Topic: topic})
}

// Ping reports whether a broker answers.
func (b *backend) Ping(ctx context.Context) error {
	ctx, done, err := b.begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = await(ctx, func() (struct{}, error) { return struct{}{}, b.client.Ping(ctx) })
	return explain("ping", err)
}

// Traits describes Kafka to the code above the backend.
func (b *backend) Traits() backends.Traits {
	return backends.Traits{System: "kafka", OneQueue: true, AckDelay: 4 * commitGap}
}

// Close stops the consumers, which commit their acks, and closes the connections.
func (b *backend) Close() error {
	b.closing.Do(func() {
		b.mu.Lock()
		b.end()
		b.mu.Unlock()
		b.calls.Wait()
		if b.client != nil {
			b.client.Close()
		}
		b.together.close()
		b.alone.close()
		b.log.flush()
	})
	return nil
}

// await returns when ctx ends, even if call does not. A request can wait in the client
// behind another one that is still connecting. Closing the client ends such a call.
func await[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
	var value T
	answered := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		answered <- err
	}()
	select {
	case err := <-answered:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// turnstile is a mutex whose wait a context can end.
type turnstile chan struct{}

func newTurnstile() turnstile { return make(turnstile, 1) }

func (t turnstile) enter(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turnstile) leave() { <-t }
