package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/dsn"
)

const (
	defaultPartitions = 8
	defaultReplicas   = 3
	// maxRequest is a broker's default socket.request.max.bytes. It closes the connection over a larger request.
	maxRequest = 100 << 20
	// recordOverhead is room for a message's id, key and metadata.
	recordOverhead = 256 << 10
	maxPayload     = maxRequest - 1<<20
)

var urlForm = dsn.Form{Scheme: "kafka", DefaultPort: "9092", Parameter: "mechanism"}

func checkNumbers(cfg backends.Settings) error {
	switch {
	case cfg.Partitions < 0 || cfg.Partitions > math.MaxInt32:
		return fmt.Errorf("partitions is %d: use a positive number", cfg.Partitions)
	case cfg.Replicas < 0 || cfg.Replicas > math.MaxInt16:
		return fmt.Errorf("replicas is %d: use a positive number, at most the number of brokers", cfg.Replicas)
	case cfg.MaxPayload < 0 || cfg.MaxPayload > maxPayload:
		return fmt.Errorf("limits.payload is %d bytes: Kafka takes 1 to %d", cfg.MaxPayload, maxPayload)
	case cfg.Lease < 0:
		return fmt.Errorf("lease is %s: use a positive time", cfg.Lease)
	}
	return nil
}

// connectOptions returns the options that every client needs.
func connectOptions(cfg backends.Settings) ([]kgo.Opt, error) {
	c, err := urlForm.Parse(cfg.URLs, cfg.TLS)
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Addresses...),
		kgo.ClientID(cmp.Or(cfg.Service, "millrace")),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(4 * time.Second),
		// The client's own pauses grow to 5 s, and it would notice new partitions only after 5 minutes.
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 7), time.Second) }),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(30 * time.Second),
	}
	if c.TLS != nil {
		options = append(options, kgo.DialTLSConfig(c.TLS))
	}
	if c.User == "" && c.Password == "" && !c.HasParameter {
		return options, nil
	}
	mechanism, err := saslOf(c.Login)
	return append(options, kgo.SASL(mechanism)), err
}

func saslOf(l dsn.Login) (sasl.Mechanism, error) {
	if l.User == "" || l.Password == "" {
		return nil, errors.New("SASL needs both a user and a password")
	}
	switch strings.ToLower(l.Parameter) {
	case "", "scram-sha-512":
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha512Mechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha256Mechanism(), nil
	case "plain":
		return plain.Auth{User: l.User, Pass: l.Password}.AsMechanism(), nil
	}
	return nil, errors.New("the URL's mechanism must be scram-sha-512, scram-sha-256 or plain")
}
