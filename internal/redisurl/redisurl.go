// Package redisurl makes a Redis client from a URL, for the cache of the inbox and for the transport.
package redisurl

import (
	"cmp"
	"crypto/tls"

	"github.com/redis/go-redis/v9"
)

// Open does not connect. The mode is "cluster", "sentinel", or else a single server. If secure is set, it replaces the URL's TLS settings.
//
// If the URL is not valid, Open returns no client, and the form that the URL should have. The parser's own error may quote the password.
func Open(mode, url string, secure *tls.Config) (_ redis.UniversalClient, form string) {
	switch mode {
	case "cluster":
		options, err := redis.ParseClusterURL(url)
		if err != nil {
			return nil, "redis://USER:PASSWORD@HOST:6379?addr=HOST2:6379"
		}
		options.ContextTimeoutEnabled, options.TLSConfig = true, cmp.Or(secure, options.TLSConfig)
		return redis.NewClusterClient(options), ""
	case "sentinel":
		options, err := redis.ParseFailoverURL(url)
		if err != nil || options.MasterName == "" {
			return nil, "redis://SENTINEL:26379/0?master_name=NAME&addr=SENTINEL2:26379"
		}
		options.ContextTimeoutEnabled, options.TLSConfig = true, cmp.Or(secure, options.TLSConfig)
		return redis.NewFailoverClient(options), ""
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, "redis://USER:PASSWORD@HOST:6379/0"
	}
	options.ContextTimeoutEnabled, options.TLSConfig = true, cmp.Or(secure, options.TLSConfig)
	return redis.NewClient(options), ""
}
