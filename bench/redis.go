package main

import (
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/backends/redis"
)

var onRedis = linked{name: "Redis Streams", transport: redis.Transport}

// stockRedis has one consumer group for all the handlers, and a connection for each.
func stockRedis(*lab) (message.Publisher, message.Subscriber) {
	client := func() *goredis.Client {
		options := must(goredis.ParseURL(onRedis.url()))
		options.PoolSize = 64
		return goredis.NewClient(options)
	}
	return must(redisstream.NewPublisher(redisstream.PublisherConfig{Client: client()}, silent)),
		must(redisstream.NewSubscriber(redisstream.SubscriberConfig{Client: client(), ConsumerGroup: "work", DisableIndefiniteInitialBlock: true}, silent))
}
