package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-go/millrace/backends"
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

// login is what a URL says besides the address.
type login struct {
	secure                    bool
	user, password, mechanism string
}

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
	if len(cfg.URLs) == 0 {
		return nil, errors.New("there is no URL")
	}
	var first login
	seeds := make([]string, len(cfg.URLs))
	for i, raw := range cfg.URLs {
		seed, l, err := parseURL(raw)
		switch {
		case err != nil:
			return nil, fmt.Errorf("URL %d: %w", i+1, err)
		case i == 0:
			first = l
		case l != first && l != (login{secure: first.secure}):
			return nil, fmt.Errorf("URL %d differs from the first in its scheme, user, password or mechanism: all brokers share these", i+1)
		}
		seeds[i] = seed
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(cfg.Service, "millrace")),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(4 * time.Second),
		// The client's own pauses grow to 5 s, and it would notice new partitions only after 5 minutes.
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 7), time.Second) }),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(30 * time.Second),
	}
	switch {
	case cfg.TLS != nil && !first.secure:
		return nil, errors.New("tls is set, but a kafka:// URL does not use it: write kafkas://")
	case cfg.TLS != nil && cfg.TLS.InsecureSkipVerify:
		return nil, errors.New("tls does not verify the broker: give it the broker's CA instead")
	case first.secure:
		options = append(options, kgo.DialTLSConfig(cmp.Or(cfg.TLS.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})))
	}
	if first.user == "" {
		return options, nil
	}
	mechanism, err := first.sasl()
	return append(options, kgo.SASL(mechanism)), err
}

// parseURL quotes no part of the URL in its errors, because a password that is badly escaped can end up in any part.
func parseURL(raw string) (address string, l login, err error) {
	u, err := url.Parse(raw)
	if err != nil {
		return "", l, errors.New("it is not a URL: write kafka://host:port, and percent-encode the user and the password")
	}
	query, badQuery := url.ParseQuery(u.RawQuery)
	l = login{secure: u.Scheme == "kafkas", user: u.User.Username(), mechanism: strings.ToLower(query.Get("mechanism"))}
	l.password, _ = u.User.Password()
	mechanisms := len(query["mechanism"])
	query.Del("mechanism")
	port := cmp.Or(u.Port(), "9092")
	number, badPort := strconv.ParseUint(port, 10, 16)
	switch {
	case u.Scheme != "kafka" && !l.secure:
		err = errors.New("it must start with kafka://, or with kafkas:// for TLS")
	case u.Hostname() == "" || strings.Contains(u.Host, ","):
		err = errors.New("it must name one host: list further brokers in urls")
	case badPort != nil || number == 0:
		err = errors.New("its port must be 1 to 65535")
	case strings.Trim(u.Path, "/") != "" || u.Fragment != "":
		err = errors.New("it must have no path and no fragment")
	case badQuery != nil || len(query) > 0 || mechanisms > 1:
		err = errors.New("its only parameter is mechanism, given once: TLS settings belong in tls")
	case (l.user == "") != (l.password == "") || l.user == "" && mechanisms > 0:
		err = errors.New("SASL needs both a user and a password")
	}
	return net.JoinHostPort(u.Hostname(), port), l, err
}

func (l login) sasl() (sasl.Mechanism, error) {
	switch l.mechanism {
	case "", "scram-sha-512":
		return scram.Auth{User: l.user, Pass: l.password}.AsSha512Mechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: l.user, Pass: l.password}.AsSha256Mechanism(), nil
	case "plain":
		return plain.Auth{User: l.user, Pass: l.password}.AsMechanism(), nil
	}
	return nil, errors.New("the URL's mechanism must be scram-sha-512, scram-sha-256 or plain")
}
