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

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/timing"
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
	*backends.Core
	cfg     backends.Settings
	names   backends.Names
	log     *clientLog
	options []kgo.Opt // what every client has

	// connect sets these, at the first call.
	connect func() error
	client  *kgo.Client
	admin   *kadm.Client

	together, alone producer // alone is for records that must have a batch to themselves

	mu            sync.Mutex
	routes        map[string]*route // by Kafka's name for the topic
	registrations map[target]*registration
}

var _ backends.Manager = (*backend)(nil)

func newBackend(cfg backends.Settings) (backends.Backend, error) {
	cfg.Logger = mask.Logger(cfg.Logger)
	cfg.Partitions = cmp.Or(cfg.Partitions, defaultPartitions)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload)
	cfg.Lease = cmp.Or(cfg.Lease, timing.DefaultLease)
	options, badURL := connectOptions(cfg)
	names, badName := newNames(cfg)
	if err := errors.Join(badURL, badName, checkNumbers(cfg)); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	b := &backend{
		cfg: cfg, names: names, log: newClientLog(cfg.Logger),
		routes: map[string]*route{}, registrations: map[target]*registration{},
	}
	b.options = slices.Concat(options, []kgo.Opt{kgo.WithLogger(b.log), kgo.MaxDecompressBatchBytes(b.largestBatch())})
	b.together = producer{backend: b, batchLimit: b.batchLimit}
	b.alone = producer{backend: b, batchLimit: func(string) int32 { return b.largestRecord() }}
	b.connect = sync.OnceValue(func() (err error) {
		if b.client, err = b.newClient(); err == nil {
			b.admin = kadm.NewClient(b.client)
		}
		return explain("make a client", err)
	})
	b.Core = backends.NewCore(b, backends.Driver{
		Name: "kafka", Group: cfg.Service, Logger: cfg.Logger, PrefetchBytes: envelope.DefaultPrefetchBytes, SendTimeout: sendTimeout,
		Declare: b.declareSubscription, Send: b.send, Consumer: b.consumer, Ping: b.ping, Close: b.close,
	})
	return b, nil
}

func (b *backend) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(b.options, options)...)
}

// ping reports whether a broker answers.
func (b *backend) ping(ctx context.Context) error {
	if err := b.connect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := await(ctx, func() (struct{}, error) { return struct{}{}, b.client.Ping(ctx) })
	return explain("ping", err)
}

// Traits describes Kafka to the code above the backend.
func (b *backend) Traits() backends.Traits {
	return backends.Traits{System: "kafka", OneQueue: true, AckDelay: 4 * commitGap}
}

func (b *backend) close() error {
	if b.client != nil {
		b.client.Close()
	}
	b.together.close()
	b.alone.close()
	b.log.flush()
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

// askAny is for a question that any broker can answer. The client gives those to the brokers in turn,
// so asking again gets past one that is silent. The calls that lose run on, because cancelling them would drop their connections.
func askAny[T any](ctx context.Context, ask func(context.Context) (T, error)) (none T, _ error) {
	const tries, patience = 4, 200 * time.Millisecond
	answers := make(chan func() (T, error), tries)
	for asked := 0; ; asked++ {
		var again <-chan time.Time
		if asked < tries {
			again = time.After(patience << asked)
			go func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
				defer cancel()
				value, err := ask(ctx)
				answers <- func() (T, error) { return value, err }
			}()
		}
		select {
		case answer := <-answers:
			return answer()
		case <-again:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}
