//go:build brokers

package kafka

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

func (f *fixture) inspect(b *backend) backends.Storage {
	f.Helper()
	storage, err := b.Inspect(f.Context(), f.sub)
	require.NoError(f, err)
	return storage
}

// set changes one of the topic's settings, and waits until the backend sees it.
func (f *fixture) set(b *backend, key, value string) {
	f.Helper()
	_, err := f.admin.AlterTopicConfigs(f.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, f.sub.Topic)
	require.NoError(f, err)
	testenv.Eventually(f, key+" has changed", func() bool {
		config, _ := b.topicConfig(f.Context(), f.sub.Topic)
		return config[key] == value
	})
}

func TestInspectGivesTheAgeOfTheOldestUnackedMessage(t *testing.T) {
	f := newFixture(t)
	b := f.open()
	require.Zero(t, f.inspect(b), "there is no topic")
	f.createTopic("retention.ms", "36000000", "flush.messages", "1")
	require.NoError(t, b.Declare(f.Context(), f.sub))
	require.Equal(t, backends.Storage{Retention: 10 * time.Hour}, f.inspect(b))

	now := time.UnixMilli(time.Now().UnixMilli())
	for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Hour} {
		record := toRecord(f.sub.Topic, message.NewMessage(age.String(), nil))
		record.Timestamp = now.Add(-age)
		require.NoError(t, f.raw.ProduceSync(f.Context(), record).FirstErr())
	}
	assert.WithinDuration(t, now.Add(-3*time.Hour), f.inspect(b).Oldest, 0)
	f.consume(b).take(1)
	f.awaitBacklog(b, 2)
	assert.WithinDuration(t, now.Add(-2*time.Hour), f.inspect(b).Oldest, 0)
	f.set(b, "retention.ms", "-1")
	assert.Zero(t, f.inspect(b))
}

func TestInspectNamesEachRisk(t *testing.T) {
	f := newFixture(t)
	b := f.declared()
	requireRisk := func(fix string) {
		risks := f.inspect(b).Risks
		require.Len(t, risks, 1)
		require.Contains(t, risks[0], fix)
		require.Contains(t, risks[0], f.sub.Topic)
	}
	requireRisk("give it 3 replicas")
	f.set(b, "flush.messages", "1")
	f.set(b, "retention.bytes", "1000000")
	requireRisk("set retention.bytes=-1")
	f.set(b, "cleanup.policy", "compact")
	requireRisk("set cleanup.policy=delete")
}

func (f *fixture) compacted(s *backends.Settings) {
	s.Topics = map[string]backends.Resource{f.sub.Topic: {Compacted: true}}
}

func TestACompactedTopicIsRefusedUnlessTheConfigExpectsIt(t *testing.T) {
	f := newFixture(t)
	f.createTopic("cleanup.policy", "compact,delete", "flush.messages", "1")
	err := f.open().Declare(f.Context(), f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	require.ErrorContains(t, err, "the topic is compacted")
	assert.Empty(t, f.inspect(f.declared(f.compacted)).Risks)
}

func TestAServerWithoutTopicIDsIsRefused(t *testing.T) {
	f := newFixture(t)
	b := f.open()
	b.options = append(b.options, kgo.MaxVersions(kversion.V2_7_0())) // so the broker answers as that release would
	err := b.Declare(f.Context(), f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	require.ErrorContains(t, err, "Kafka 2.8 or later")
}

func TestATransientSubscriptionIsCheap(t *testing.T) {
	f := newFixture(t)
	f.sub.Transient = true
	b := f.declared(func(s *backends.Settings) { s.Partitions = 8 })
	topic, err := b.describeTopic(f.Context(), f.sub.Topic)
	require.NoError(t, err)
	assert.Len(t, topic.Partitions, 1)
	config, err := b.topicConfig(f.Context(), f.sub.Topic)
	require.NoError(t, err)
	assert.Equal(t, []string{"600000", "600000"}, []string{config["retention.ms"], config["segment.ms"]})
	assert.Zero(t, f.inspect(b))

	f.send(b, "stale")
	_, err = f.admin.DeleteGroup(f.Context(), f.group)
	require.NoError(t, err)
	b = f.declared()
	f.send(b, "expired", "fresh")
	f.deleteBefore(2)
	assert.Equal(t, []string{"fresh"}, f.consume(b).ids(1))
	assert.NotContains(t, f.log(), "level=ERROR")
	assert.NotContains(t, f.log(), "offsets have expired", "it has no backup")
}
