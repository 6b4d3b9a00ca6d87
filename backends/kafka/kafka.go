// Package kafka is Millrace's transport for Apache Kafka. Pass [Transport] to router.WithTransports,
// or call its New for a backend that is also a Watermill publisher and subscriber.
//
// It delivers at least once. A send succeeds only when a consumer group reads the topic and all
// in-sync replicas have the record. A subscription is the consumer group "service/handler".
// Records have watermill-kafka's wire format, so stock publishers and subscribers interoperate.
//
// The backend connects when it is first used, and reconnects by itself. It is also a [backends.Manager] and a [backends.Inspector].
//
// A message's key is the record's key and the header millrace_key. If they differ, the record's key counts.
// Of a repeated header, the last one counts. Records are sent uncompressed.
// A topic that the backend creates has a max.message.bytes of the largest payload plus 256 KiB.
//
// Without a router it has no database, so it backs up its groups' offsets in the compacted topic millrace--offsets.
// The user then needs Create, Read and Write on that topic.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	log     clientLog
	options []kgo.Opt // what every client has

	// connect sets these, at the first call.
	connect func() error
	client  *kgo.Client
	admin   *kadm.Client

	together, alone producer // alone is for records that must have a batch to themselves

	routes        sync.Map // Kafka's name for a topic -> *route
	registrations sync.Map // target -> *registration
}

var (
	_ backends.Manager   = (*backend)(nil)
	_ backends.Inspector = (*backend)(nil)
)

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
		cfg: cfg, names: names, log: clientLog{cfg.Logger, mask.NewLine(cfg.Logger, slog.LevelWarn, "the Kafka client reports a problem")},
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
	return explain("ping", run(ctx, b.client.Ping))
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
	b.log.trouble.Flush()
	return nil
}
