//go:build unix

package main

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/servers"
)

// Both keep their data as Redis does by default, in a snapshot now and then. So a kill of the primary loses messages too.
var (
	overRedis = &transport{"Redis", slices.Concat(serviceFaults, brokerFaults), func(t tester) broker {
		node := started(servers.StartRedisWith(t.Context(), servers.RedisDefaults))(t)
		return broker{
			urls: []string{node.URL()}, nodes: []*servers.Server{node},
			purge: func(ctx context.Context) error { return purgeStreams(ctx, node) },
			wipe:  func(ctx context.Context) error { return servers.WipeRedis(ctx, node) },
		}
	}}

	overSentinel = &transport{"Redis sentinel", append(slices.Clone(serviceFaults),
		killALeader, fault{action: failOver, target: onBroker}, fault{action: failOver, target: onBroker},
		fault{action: purge, target: onBroker}, fault{action: wipe, target: onBroker},
	), func(t tester) broker {
		pair := started(servers.StartRedisPair(t.Context()))(t)
		urls := []string{pair.URL()}
		return broker{
			urls: urls, wipe: pair.Wipe, failOver: pair.FailOver,
			reach:  func(int) ([]string, []*servers.Link) { return urls, nil }, // the sentinel gives out the nodes' own addresses
			leader: func(ctx context.Context, _ int) (*servers.Server, error) { return pair.Primary(ctx) },
			purge: func(ctx context.Context) error {
				primary, err := pair.Primary(ctx)
				if err != nil {
					return err
				}
				return purgeStreams(ctx, primary)
			},
		}
	}}
)

// purgeStreams deletes all entries, and leaves the groups.
func purgeStreams(ctx context.Context, node *servers.Server) error {
	client := redis.NewClient(&redis.Options{Addr: node.Addr()})
	defer client.Close()
	streams, err := client.Keys(ctx, "millrace:topic:*").Result()
	for _, stream := range streams {
		err = errors.Join(err, client.XTrimMaxLen(ctx, stream, 0).Err())
	}
	return err
}
