//go:build brokers && cluster

package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestClusterGivesThreeReplicasWhileABrokerIsDown(t *testing.T) {
	cluster, err := servers.StartKafkaCluster(t.Context(), servers.KafkaOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	f := fixtureOn(t, cluster.Nodes[0].URL())
	topic := func() (replicas, inSync int) {
		topics, _ := f.admin.ListTopics(uncached(f.Context()), f.sub.Topic)
		p := topics[f.sub.Topic].Partitions[0]
		return len(p.Replicas), len(p.ISR)
	}
	cluster.Nodes[2].Kill()
	testenv.Eventually(t, "Kafka lists two brokers", func() bool {
		metadata, _ := f.admin.BrokerMetadata(uncached(f.Context()))
		return len(metadata.Brokers) == 2
	})
	b := f.open()
	testenv.Eventually(t, "the topic is made", func() bool {
		err := b.Declare(f.Context(), f.sub)
		require.NotErrorIs(t, err, backends.ErrRefused)
		replicas, _ := topic()
		return replicas > 0
	})
	replicas, _ := topic()
	require.Equal(t, 3, replicas)

	require.NoError(t, cluster.Nodes[2].Start(t.Context()))
	testenv.Eventually(t, "all replicas are in sync", func() bool { _, inSync := topic(); return inSync == 3 })
	testenv.Eventually(t, "the group is declared", func() bool { return b.Declare(f.Context(), f.sub) == nil })
	assert.Empty(t, f.inspect(b).Risks)
	cluster.Nodes[1].Kill()
	testenv.Eventually(t, "a send outlives another broker", func() bool { return f.try(b, "sent") == nil })
	assert.Equal(t, []string{"sent"}, f.consume(b).ids(1))

	f.set(b, "min.insync.replicas", "1")
	f.set(b, "unclean.leader.election.enable", "true")
	testenv.Eventually(t, "both risks are named", func() bool {
		storage, _ := b.Inspect(f.Context(), f.sub)
		return len(storage.Risks) == 2
	})
}
