//go:build unix

package main

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/servers"
)

var (
	killNameServer = fault{action: kill, target: onNameServer}

	overRocketMQ = &transport{"RocketMQ", slices.Concat(javaFaults, []fault{killBroker, killNameServer}), func(t tester) broker {
		return startRocketMQ(t, servers.RocketMQOptions{})
	}}
	overLoneRocketMQ = &transport{overRocketMQ.name, overRocketMQPair.faults, func(t tester) broker {
		return startRocketMQ(t, servers.RocketMQOptions{Links: true})
	}}
	overRocketMQPair = &transport{"RocketMQ pair", slices.Concat(javaFaults, brokerFaults, []fault{killNameServer}), func(t tester) broker {
		return startRocketMQ(t, servers.RocketMQOptions{Brokers: 2, Links: true})
	}}
)

func startRocketMQ(t tester, opts servers.RocketMQOptions) broker {
	opts.Properties = "timerWheelEnable=true" // without it, the broker fails to delete a topic
	rocket := started(servers.StartRocketMQ(t.Context(), opts))(t)
	b := broker{urls: []string{rocket.URL()}, nameServer: rocket.NameServer}
	var links []*servers.Link
	for _, node := range rocket.Brokers {
		if b.nodes = append(b.nodes, node.Server); opts.Links {
			links = append(links, node.Link)
		}
	}
	// A broker has one address for all its clients, so the processes share its link.
	b.reach = func(int) ([]string, []*servers.Link) { return b.urls, links }
	b.purge = func(ctx context.Context) error { return rocket.DeleteTopics(ctx, "shop") }
	b.wipe = func(ctx context.Context) error {
		var wiping errgroup.Group
		for _, node := range rocket.Brokers {
			wiping.Go(func() error { return node.Wipe(ctx) })
		}
		return wiping.Wait()
	}
	return b
}
