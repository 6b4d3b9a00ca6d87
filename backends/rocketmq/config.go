package rocketmq

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	defaultQueues = 4
	maxQueues     = 1024
)

// config is checked settings, with their defaults.
type config struct {
	backends.Settings
	names         backends.Names
	nameServers   []string
	cluster       string
	connection    remoting.Options
	maxAhead      int64         // how far a reader may go past a message that is not acked
	transientLife time.Duration // for how long a message of a transient subscription is worth reading
}

func newConfig(s backends.Settings) (config, error) {
	switch {
	case len(s.URLs) == 0:
		return config{}, errors.New("url: name a name server, such as rocketmq://127.0.0.1:9876")
	case s.Partitions < 0 || s.Partitions > maxQueues:
		return config{}, fmt.Errorf("partitions is %d: use 1 to %d", s.Partitions, maxQueues)
	case s.Replicas < 0 || s.Replicas > 1:
		return config{}, errors.New("replicas: RocketMQ copies whole brokers, not topics, so set this up on the brokers")
	case s.Lease < 0:
		return config{}, errors.New("lease is negative")
	case s.TLS != nil && s.TLS.InsecureSkipVerify && s.TLS.VerifyConnection == nil && s.TLS.VerifyPeerCertificate == nil:
		return config{}, errors.New("tls: InsecureSkipVerify would accept any server: give the certificate of its CA instead")
	}
	s.Partitions, s.Lease, s.Logger = cmp.Or(s.Partitions, defaultQueues), cmp.Or(s.Lease, timing.DefaultLease), mask.Logger(s.Logger)
	s.MaxPayload = cmp.Or(s.MaxPayload, envelope.DefaultMaxPayload)
	if s.Memory == nil {
		s.Memory = newProcessMemory()
	}
	names, badName := s.Names(naming(maxTopicName), naming(maxGroupName))
	cfg := config{Settings: s, names: names, maxAhead: 100_000, transientLife: time.Minute}
	badURL := cfg.readURLs()
	return cfg, cmp.Or(badURL, badName)
}

func (c *config) readURLs() error {
	var first *url.URL
	for i, raw := range c.URLs {
		u, err := url.Parse(raw) // its error would quote the secret key
		if err != nil || u.Scheme != "rocketmq" && u.Scheme != "rocketmqs" || u.Hostname() == "" || strings.ContainsAny(u.Host, ";,") ||
			u.RawQuery != "" || u.Fragment != "" || strings.Trim(strings.TrimPrefix(u.Path, "/"), plainCharacters+".") != "" {
			return fmt.Errorf("url %d: write rocketmq://[access-key:secret-key@]host[:port][/cluster], or rocketmqs:// for TLS, with one name server in each URL", i+1)
		}
		first = cmp.Or(first, u)
		if u.Scheme != first.Scheme || u.User.String() != first.User.String() || u.Path != first.Path {
			return fmt.Errorf("url %d: all URLs need the same scheme, keys and cluster, because they lead to the same brokers", i+1)
		}
		c.nameServers = append(c.nameServers, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9876")))
	}
	c.cluster = strings.TrimPrefix(first.Path, "/")
	c.connection.AccessKey = first.User.Username()
	c.connection.SecretKey, _ = first.User.Password()
	switch {
	case (c.connection.AccessKey == "") != (c.connection.SecretKey == ""):
		return errors.New("url: give both the access key and the secret key, as access-key:secret-key@")
	case first.Scheme == "rocketmqs":
		c.connection.TLS = cmp.Or(c.TLS, &tls.Config{})
	case c.TLS != nil:
		return errors.New("tls is set, but a rocketmq:// URL is not encrypted: use rocketmqs://")
	}
	return nil
}
