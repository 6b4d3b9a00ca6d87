// Package redis is Millrace's transport for Redis Streams, from Redis 7.0 on. Pass [Transport] to router.WithTransports,
// or call its New for a backend that is also a Watermill publisher and subscriber.
//
// It delivers at least once. A topic is the stream "millrace:topic:NAME", and a subscription is its consumer group "service/handler".
// A send succeeds only if the stream has a group. An entry is deleted once every group has acked it.
// Entries have watermill-redisstream's wire format, so stock publishers and subscribers interoperate.
//
// The backend connects when it is first used, and reconnects by itself. It is also a [backends.Manager] and a [backends.Inspector].
//
// From another producer's entry, the field "payload" is the payload, and the other fields are metadata.
// A topic is one key, so it lives on one node of a cluster.
// With sentinels, the primary's login goes in the URL's parameters username and password.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/redisurl"
	"github.com/millrace-go/millrace/internal/timing"
)

// Transport is the transport of the kind "redis". Its URLs have the form redis://user:password@host:6379/0, with rediss:// for TLS.
// Add ?mode=cluster for a cluster, or ?mode=sentinel&master_name=NAME for sentinels. The other parameters are those of go-redis.
var Transport = backends.Transport{Kind: "redis", New: newBackend}

type backend struct {
	*backends.Core
	cfg    backends.Settings
	names  backends.Names
	client goredis.UniversalClient

	mu       sync.Mutex
	declared map[target]backends.Subscription
}

func newBackend(cfg backends.Settings) (backends.Backend, error) {
	cfg.Lease = cmp.Or(max(cfg.Lease, 0), timing.DefaultLease)
	const rule = "1 to 250 printable characters"
	legal := regexp.MustCompile(`^[^\p{C}]{1,250}$`).MatchString
	names, err := cfg.Names(
		backends.Naming{Derive: func(_, topic string) string { return "millrace:topic:" + topic }, Legal: legal, Rule: rule},
		backends.Naming{Derive: func(service, handler string) string { return service + "/" + handler }, Legal: legal, Rule: rule})
	b := &backend{cfg: cfg, names: names, declared: map[target]backends.Subscription{}}
	if err == nil {
		b.client, err = newClient(cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	b.Core = backends.NewCore(b, backends.Driver{
		Name: "redis", Group: cfg.Service, Logger: cfg.Logger, PrefetchBytes: envelope.DefaultPrefetchBytes,
		Declare: b.declare, Send: b.send, Consumer: b.consumer, Close: b.client.Close,
		Ping: func(ctx context.Context) error {
			return call(ctx, func() *goredis.Cmd { return b.client.Do(ctx, "PING") }).Err()
		},
	})
	return b, b.Go(context.Background(), b.tend)
}

// Traits describes Redis to the code above the backend.
func (b *backend) Traits() backends.Traits {
	return backends.Traits{System: "redis", OneQueue: true, FinalRemove: true, AckDelay: 10 * ackGap}
}

// newClient quotes no part of a URL in its errors, because a password that is badly escaped can end up in any part.
func newClient(cfg backends.Settings) (goredis.UniversalClient, error) {
	if len(cfg.URLs) == 0 {
		return nil, errors.New("there is no URL")
	}
	var first *url.URL
	var query url.Values
	for i, raw := range cfg.URLs {
		u, err := url.Parse(raw)
		if err == nil && i == 0 {
			first = u
			query, err = url.ParseQuery(u.RawQuery)
		}
		switch {
		case err != nil || u.Hostname() == "" || u.Scheme != "redis" && u.Scheme != "rediss":
			return nil, fmt.Errorf("URL %d is not valid: write redis://host:port, and percent-encode the user and the password", i+1)
		case i == 0:
		case u.Scheme != first.Scheme || u.User != nil && u.User.String() != first.User.String() || u.RawQuery != "" && u.RawQuery != first.RawQuery:
			return nil, fmt.Errorf("URL %d differs from the first in its scheme, user, password or parameters: all nodes share these", i+1)
		default:
			query.Add("addr", u.Host)
		}
	}
	mode := cmp.Or(query.Get("mode"), "single")
	switch {
	case !slices.Contains([]string{"single", "sentinel", "cluster"}, mode):
		return nil, errors.New("the URL's mode must be single, sentinel or cluster")
	case mode == "single" && (query.Has("addr") || query.Has("master_name")):
		return nil, errors.New("several nodes, or a master_name, need mode=sentinel or mode=cluster in the first URL")
	case cfg.TLS != nil && first.Scheme != "rediss":
		return nil, errors.New("tls is set, but a redis:// URL does not use it: write rediss://")
	case cfg.TLS != nil && cfg.TLS.InsecureSkipVerify || query.Has("skip_verify"):
		return nil, errors.New("tls does not verify the server: give it the server's CA instead")
	}
	query.Del("mode")
	// Each idle consumer blocks one connection, so the pool must not be the limit. The core has pauses of its own between tries.
	for name, value := range map[string]string{"pool_size": "4096", "dialer_retries": "1", "protocol": "2"} {
		query.Set(name, cmp.Or(query.Get(name), value))
	}
	first.RawQuery = query.Encode()
	client, form := redisurl.Open(mode, first.String(), cfg.TLS.Clone())
	if client == nil {
		return nil, fmt.Errorf("the URL is not valid for mode=%s: besides the mode, write %s", mode, form)
	}
	return client, nil
}

// call stops waiting when ctx ends. The client itself obeys only a deadline.
func call(ctx context.Context, do func() *goredis.Cmd) *goredis.Cmd {
	done := make(chan *goredis.Cmd, 1)
	go func() { done <- do() }()
	select {
	case cmd := <-done:
		cmd.SetErr(explain(cmd.Err()))
		return cmd
	case <-ctx.Done():
		return goredis.NewCmdResult(nil, ctx.Err())
	}
}

// errUnfit marks a server or a key that cannot carry messages, until a person changes something.
var errUnfit = errors.New("redis cannot carry the topic")

var denial = regexp.MustCompile(`NOPERM|ACL failure|user executing the script`)

func explain(err error) error {
	if err == nil {
		return nil
	}
	switch text := err.Error(); {
	case strings.HasPrefix(text, "EVICTS "):
		return fmt.Errorf("%w: %s", errUnfit, evicts)
	case strings.HasPrefix(text, "WRONGTYPE "):
		return fmt.Errorf("%w: its key holds something other than a stream: give the topic another name", errUnfit)
	case strings.HasPrefix(text, "MOVED "):
		return fmt.Errorf("%w: the server is a node of a cluster: add mode=cluster to the URL", errUnfit)
	case strings.Contains(text, "unexpected symbol near '#'"):
		return fmt.Errorf("%w: the server is older than 7.0: upgrade it", errUnfit)
	case strings.HasPrefix(text, "OOM "):
		return fmt.Errorf("%w: redis has reached its maxmemory", backends.ErrFull)
	case denial.MatchString(text):
		return fmt.Errorf("%w: redis: %w", backends.ErrDenied, err)
	}
	return fmt.Errorf("redis: %w", err)
}
