package router

import (
	"fmt"

	"github.com/redis/go-redis/v9"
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

// open does not wrap the client's errors, because they may quote the password.
func (c RedisConfig) open() (redis.UniversalClient, error) {
	const invalid = "config: redis.url is not valid for redis.mode %s: write redis://%s"
	switch c.Mode {
	case "cluster":
		options, err := redis.ParseClusterURL(c.URL)
		if err != nil {
			return nil, fmt.Errorf(invalid, c.Mode, "USER:PASSWORD@HOST:6379?addr=HOST2:6379")
		}
		options.ContextTimeoutEnabled = true
		return redis.NewClusterClient(options), nil
	case "sentinel":
		options, err := redis.ParseFailoverURL(c.URL)
		if err != nil || options.MasterName == "" {
			return nil, fmt.Errorf(invalid, c.Mode, "SENTINEL:26379/0?master_name=NAME&addr=SENTINEL2:26379")
		}
		options.ContextTimeoutEnabled = true
		return redis.NewFailoverClient(options), nil
	}
	options, err := redis.ParseURL(c.URL)
	if err != nil {
		return nil, fmt.Errorf(invalid, c.Mode, "USER:PASSWORD@HOST:6379/0")
	}
	options.ContextTimeoutEnabled = true
	return redis.NewClient(options), nil
}
