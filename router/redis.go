package router

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/redisurl"
)

func (r *Router) openRedis() (err error) {
	if r.cfg.Redis.URL == "" {
		return nil
	}
	if r.redis, err = r.cfg.Redis.open(); err == nil {
		r.closers = append(r.closers, r.redis.Close)
	}
	return err
}

func (c RedisConfig) open() (redis.UniversalClient, error) {
	client, form := redisurl.Open(c.Mode, c.URL, nil)
	if client == nil {
		return nil, fmt.Errorf("config: redis.url is not valid for redis.mode %s: write %s", c.Mode, form)
	}
	return client, nil
}
