//go:build unix

package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/timing"
)

// overNATS is three nodes that sync to disk as seldom as they do by default. The death of a stream's leader is its failover.
var overNATS = &transport{"NATS cluster", slices.Concat(serviceFaults, brokerFaults, []fault{{action: killLeader, target: onBroker}}), func(t tester) broker {
	cluster := started(servers.StartNATSCluster(t.Context(), false))(t)
	b := broker{wipe: cluster.Wipe}
	for _, node := range cluster.Nodes {
		b.urls, b.nodes = append(b.urls, node.URL()), append(b.nodes, node.Server)
	}
	b.purge = func(ctx context.Context) error {
		return onStreams(ctx, b.urls, func(streams []jetstream.Stream) (err error) {
			for _, stream := range streams {
				err = errors.Join(err, stream.Purge(ctx))
			}
			return err
		})
	}
	b.leader = func(ctx context.Context, queue int) (leader *servers.Server, _ error) {
		err := onStreams(ctx, b.urls, func(streams []jetstream.Stream) error {
			i := slices.Index([]string{"n0", "n1", "n2"}, streams[queue%len(streams)].CachedInfo().Cluster.Leader)
			if i < 0 {
				return errors.New("the stream has no leader")
			}
			leader = b.nodes[i]
			return nil
		})
		return leader, err
	}
	return b
}}

// onStreams gives use the streams of orders, until it succeeds: a stream may be between two leaders.
func onStreams(ctx context.Context, urls []string, use func([]jetstream.Stream) error) (last error) {
	conn, err := nats.Connect(strings.Join(urls, ","))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = timing.Retry(waiting, func() error {
		var streams []jetstream.Stream
		for _, name := range []string{"shop~paid", "shop~moved", "shop~shipped"} {
			stream, err := js.Stream(ctx, name)
			if err != nil {
				return err
			}
			streams = append(streams, stream)
		}
		return use(streams)
	}, func(err error) { last = err })
	if err == nil {
		return nil
	}
	return errors.Join(err, last)
}
