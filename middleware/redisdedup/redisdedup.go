// Package redisdedup holds the two dedupers that use Redis.
//
// [Cache] puts Redis in front of the SQL inbox, and keeps its promise of one effect. [New] uses
// Redis alone, for handlers with no database: a crash between the effect and its record, or a Redis
// that loses data, lets a message run again.
//
// Give the client ContextTimeoutEnabled, so that a silent Redis cannot hold a message past its deadline.
package redisdedup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/middleware"
)

// Config tunes a deduper. The zero value works.
type Config struct {
	// TTL is how long Redis remembers a message. Default 24h, at least 1ms.
	TTL time.Duration
	// Lease is how long a silent instance keeps a message that it has claimed from [New]. Default 15s, at least 1ms.
	Lease time.Duration
	// Logger hears when [Cache] goes without Redis. Default [slog.Default].
	Logger *slog.Logger
}

func (cfg Config) resolve(client redis.Cmdable) (Config, error) {
	cfg.TTL, cfg.Lease, cfg.Logger = cmp.Or(cfg.TTL, tables.DefaultKeepInRedis), cmp.Or(cfg.Lease, timing.DefaultLease), mask.Logger(cfg.Logger)
	if client == nil || min(cfg.TTL, cfg.Lease) < time.Millisecond {
		return cfg, errors.New("redisdedup: the client is required, and TTL and Lease must be 1ms or more")
	}
	return cfg, nil
}

// These names and the value done are a stored format. After a claim, the digest of the message follows that value.
const (
	claimPrefix = "millrace:dedup:"
	cachePrefix = "millrace:inbox:"
	done        = "done"
)

var (
	// claim takes or renews a lease, and returns the key's owner.
	claim = redis.NewScript(`
local owner = redis.call('GET', KEYS[1])
if owner and owner ~= ARGV[1] then return owner end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return ARGV[1]`)
	release = redis.NewScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return 0`)
)

type alone struct {
	client redis.Cmdable
	cfg    Config
}

// New returns a deduper that needs only Redis. It claims a message with a lease, marks it done after
// success and releases it after failure. A duplicate of a message in flight waits for that outcome.
func New(client redis.Cmdable, cfg Config) (middleware.Deduper, error) {
	cfg, err := cfg.resolve(client)
	if err != nil {
		return nil, err
	}
	return alone{client, cfg}, nil
}

func (a alone) Once(ctx context.Context, key middleware.Key, handle func(context.Context) error) (bool, error) {
	keys, token := []string{claimPrefix + key.String()}, rand.Text()
	owner := func(ctx context.Context) (string, error) {
		return claim.Run(ctx, a.client, keys, token, a.cfg.Lease.Milliseconds()).Text()
	}
	sum, err := digest.From(ctx).Digest(ctx)
	if err != nil {
		return false, err
	}
	switch is, err := await(ctx, token, owner); {
	case err != nil:
		return false, middleware.Outage(fmt.Errorf("claim the message in Redis: %w", explain(err)))
	case is != token:
		err := digest.From(ctx).Compare(ctx, strings.TrimPrefix(is, done))
		return err == nil, err
	}

	// What the handler did must be written down even if a stop has begun.
	after, cancel := timing.Grace(ctx, time.Second)
	defer cancel()
	succeeded := false
	defer func() {
		if !succeeded {
			_ = release.Run(after, a.client, keys, token).Err() // else the lease runs out
		}
	}()
	if err := a.renewing(ctx, handle, func(ctx context.Context) bool {
		is, err := owner(ctx)
		return err != nil || is == token
	}); err != nil {
		return false, err
	}
	succeeded = true
	return false, middleware.Outage(timing.Retry(after, func() error { return a.client.Set(after, keys[0], done+sum, a.cfg.TTL).Err() }, func(error) {}))
}

// explain names the fix if the client is of the wrong kind for its server.
func explain(err error) error {
	if _, moved := redis.IsMovedError(err); moved {
		return fmt.Errorf("the server is part of a cluster: set redis.mode to cluster, or use a redis.ClusterClient: %w", err)
	}
	return err
}

// await waits until the message is ours or done, and says which. A message that has a queue waits there instead.
func await(ctx context.Context, token string, owner func(context.Context) (string, error)) (string, error) {
	for pauses := timing.Backoff(); ; {
		if is, err := owner(ctx); err != nil || is == token || strings.HasPrefix(is, done) {
			return is, err
		}
		if queue.From(ctx).HasQueue() {
			return "", fault.ErrCopyRunning
		}
		if err := timing.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return "", err
		}
	}
}

var errTakenOver = errors.New("another instance took the message over")

// renewing runs handle, and cancels it if renew reports that the claim is lost.
func (a alone) renewing(ctx context.Context, handle func(context.Context) error, renew func(context.Context) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer cancel(nil)
	renewer.Go(func() {
		timing.Every(ctx, a.cfg.Lease/4, func() {
			if !renew(ctx) {
				cancel(errTakenOver)
			}
		})
	})
	err := handle(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errTakenOver) {
		return middleware.Outage(errTakenOver)
	}
	return err
}
