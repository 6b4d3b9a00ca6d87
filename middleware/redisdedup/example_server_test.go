//go:build integration

package redisdedup_test

import (
	"os"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/middleware/redisdedup"
)

func ExampleNew() {
	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	check(err)
	options.ContextTimeoutEnabled = true
	client := redis.NewClient(options)
	defer client.Close()
	deduper, err := redisdedup.New(client, redisdedup.Config{})
	check(err)

	deliverTwice(deduper, watermill.NewUUID())
	// Output:
	// handled
	// dropped a duplicate
}
