package redisdedup

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/middleware"
)

const (
	cacheTimeout = 250 * time.Millisecond
	bypassFor    = 3 * time.Second
)

type cache struct {
	client      redis.Cmdable
	inbox       *middleware.Inbox
	cfg         Config
	bypassUntil atomic.Int64 // Unix nanoseconds
	warn        rate.Sometimes
}

// Cache returns inbox with Redis in front, which spares a duplicate its transaction. Redis only gives a hint,
// and one read of the inbox decides. So a restored database, or a Redis that others share, loses nothing.
// Redis is refilled from the inbox, and is bypassed while it is down.
func Cache(client redis.Cmdable, inbox *middleware.Inbox, cfg Config) (middleware.Deduper, error) {
	cfg, err := cfg.resolve(client)
	if err != nil {
		return nil, err
	}
	if inbox == nil {
		return nil, errors.New("redisdedup: the inbox is required: pass a middleware.Inbox")
	}
	return &cache{client: client, inbox: inbox, cfg: cfg, warn: rate.Sometimes{Interval: time.Minute}}, nil
}

func (c *cache) Once(ctx context.Context, key middleware.Key, handle func(context.Context) error) (bool, error) {
	name := cachePrefix + key.String()
	var cached int64
	c.try(ctx, func(ctx context.Context) (err error) {
		cached, err = c.client.Exists(ctx, name).Result()
		return err
	})
	if cached > 0 {
		if done, err := c.inbox.Has(ctx, key); done || err != nil {
			return done, err
		}
	}
	duplicate, err := c.inbox.Once(ctx, key, handle)
	if err == nil {
		c.try(ctx, func(ctx context.Context) error { return c.client.Set(ctx, name, done, c.cfg.TTL).Err() })
	}
	return duplicate, err
}

func (c *cache) try(ctx context.Context, call func(context.Context) error) {
	if time.Now().UnixNano() < c.bypassUntil.Load() {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, cacheTimeout)
	defer cancel()
	if err := call(bounded); err != nil && ctx.Err() == nil {
		c.bypassUntil.Store(time.Now().Add(bypassFor).UnixNano())
		c.warn.Do(func() { c.cfg.Logger.Warn("Redis is not used; the inbox answers alone", "error", explain(err)) })
	}
}
