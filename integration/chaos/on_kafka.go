//go:build unix

package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/timing"
)

// javaFaults leaves out the faults of Redis and of the database's link, because a broker on Java is slow to start.
var javaFaults = slices.Concat(serviceFaults, []fault{killService, killBroker, killDatabase})

var (
	overKafka = &transport{"Kafka", slices.Concat(javaFaults, []fault{killBroker}), func(t tester) broker {
		// One node has no replica to recover from.
		node := started(servers.StartKafka(t.Context(), servers.KafkaOptions{Fsync: true, Links: instances}))(t)
		return kafkaBroker(node.Wipe, node)
	}}
	overLoneKafka    = &transport{overKafka.name, slices.Concat(javaFaults, brokerFaults), overKafka.start}
	overKafkaCluster = &transport{"Kafka cluster", slices.Concat(javaFaults, brokerFaults), func(t tester) broker {
		cluster := started(servers.StartKafkaCluster(t.Context(), servers.KafkaOptions{Links: instances}))(t)
		return kafkaBroker(cluster.Wipe, cluster.Nodes...)
	}}
)

func kafkaBroker(wipe func(context.Context) error, nodes ...*servers.Kafka) broker {
	b := broker{wipe: wipe}
	for _, node := range nodes {
		b.urls, b.nodes = append(b.urls, node.URL()), append(b.nodes, node.Server)
	}
	b.reach = func(instance int) (urls []string, links []*servers.Link) {
		for _, node := range nodes {
			urls, links = append(urls, "kafka://"+node.Links[instance].Addr()), append(links, node.Links[instance])
		}
		return urls, links
	}
	b.purge = func(ctx context.Context) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(nodes[0].Addr()))
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		var last error // a partition may be between two leaders
		_ = timing.Retry(ctx, func() error { last = deleteRecords(ctx, kadm.NewClient(client)); return last }, func(error) {})
		return last
	}
	return b
}

// deleteRecords does to the service's topics what retention would.
func deleteRecords(ctx context.Context, admin *kadm.Client) error {
	ends, err := admin.ListEndOffsets(ctx)
	for topic := range ends {
		if !strings.Contains(topic, "shop") {
			delete(ends, topic)
		}
	}
	if err = cmp.Or(err, ends.Error()); err != nil {
		return err
	}
	deleted, err := admin.DeleteRecords(ctx, ends.Offsets())
	return cmp.Or(err, deleted.Error())
}
