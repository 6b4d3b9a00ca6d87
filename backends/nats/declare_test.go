//go:build integration

package nats_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

// foreignStream makes a stream that holds the topic and its siblings, and returns one of those.
func (f *fixture) foreignStream(cfg jetstream.StreamConfig) (_ jetstream.Stream, sibling string) {
	cfg.Name, _, _ = strings.Cut(f.sub.Topic, ".")
	cfg.Subjects = []string{cfg.Name + ".>"}
	stream, err := f.admin().CreateStream(f.Context(), cfg)
	require.NoError(f, err)
	return stream, cfg.Name + ".other"
}

func TestAStreamThatHoldsTheSubjectIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		f := newFixture(t)
		f.sub.Ordered = true
		stream, sibling := f.foreignStream(jetstream.StreamConfig{Retention: retention})
		b, js := f.declared(), f.admin()
		require.ErrorIs(t, b.Publish(sibling, message.NewMessage("unread", nil)), backends.ErrUnroutable)
		for i := range 3 {
			_, err := js.Publish(t.Context(), sibling, nil)
			require.NoError(t, err)
			f.send(b, i, i)
		}
		messages, _ := f.consume(b)
		assert.Equal(t, []string{"0", "1", "2"}, f.take(messages, 3))
		assert.Equal(t, stream.CachedInfo().Config, f.stream().CachedInfo().Config)
	}
}

func TestAnExistingConsumerIsTakenOverAndNeverChanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.settings.Groups = map[string]backends.Resource{f.sub.Handler: {Name: "books", Existing: true}}
	refused := func(want string) {
		err := f.open().Declare(t.Context(), f.sub)
		require.ErrorIs(t, err, backends.ErrRefused)
		assert.ErrorContains(t, err, want)
	}
	refused("stream not found")
	stream, sibling := f.foreignStream(jetstream.StreamConfig{})
	refused("consumer not found")
	for want, cfg := range map[string]jetstream.ConsumerConfig{
		"filter": {FilterSubject: sibling}, "explicit acks": {AckPolicy: jetstream.AckAllPolicy}, "max_deliver": {MaxDeliver: 3},
	} {
		cfg.Durable = "books"
		_, err := stream.CreateConsumer(t.Context(), cfg)
		require.NoError(t, err)
		refused(want)
		require.NoError(t, stream.DeleteConsumer(t.Context(), "books"))
	}

	consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "books", MaxRequestBatch: 2, MaxRequestExpires: time.Second})
	require.NoError(t, err)
	before := consumer.CachedInfo().Config
	sent := f.send(f.open(), 1, 5)
	first, err := consumer.Next(jetstream.FetchMaxWait(time.Second))
	require.NoError(t, err)
	require.NoError(t, first.DoubleAck(t.Context()))

	b := f.declared()
	messages, stop := f.consume(b)
	assert.Equal(t, sent[1:], f.take(messages, 4))
	stop()
	require.NoError(t, b.Remove(t.Context(), f.sub, nil))
	after, err := consumer.Info(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, after.Config)
}

func TestATransientSubscriptionStartsAtTheEndAndExpires(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sub.Transient = true
	f.send(f.declared(), 1, 1)
	f.sub.Service = "late"
	b := f.declared()
	sent := f.send(b, 2, 2)
	messages, _ := f.consume(b)
	assert.Equal(t, sent, f.take(messages, 1))

	assert.Equal(t, time.Minute, f.stream().CachedInfo().Config.MaxAge)
	consumer, err := f.stream().Consumer(t.Context(), "late=ledger")
	require.NoError(t, err)
	assert.Equal(t, time.Minute, consumer.CachedInfo().Config.InactiveThreshold)
}

func TestInspectNamesWhatCanLoseAMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.foreignStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage, MaxAge: time.Hour, MaxMsgs: 100, MaxMsgsPerSubject: 10})
	b := f.declared()
	inspect := func() backends.Storage {
		storage, err := b.Inspect(t.Context(), f.sub)
		require.NoError(t, err)
		return storage
	}
	assert.Equal(t, time.Hour, inspect().Retention)
	assert.Regexp(t, "^[^|]*in memory[^|]*.[^|]*one replica[^|]*.[^|]*drops its oldest[^|]*.[^|]*max_msgs_per_subject$", strings.Join(inspect().Risks, "|"))
	assert.Zero(t, inspect().Oldest)

	f.send(b, 1, 1)
	assert.WithinDuration(t, f.stream().CachedInfo().State.FirstTime, inspect().Oldest, 0)
	messages, _ := f.consume(b)
	f.take(messages, 1)
	testenv.Eventually(t, "nothing is unread", func() bool { return inspect().Oldest.IsZero() })
}

func TestAHandlerThatMovesWithinAStreamKeepsItsOldMessages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, sibling := f.foreignStream(jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	b, old := f.declared(), f.sub
	left := f.send(b, 1, 2)
	f.sub.Topic = sibling
	require.NoError(t, b.Declare(t.Context(), f.sub))
	sent := f.send(b, 3, 3)

	var kept message.Messages
	require.NoError(t, b.Remove(t.Context(), old, func(batch []*message.Message) error { kept = append(kept, batch...); return nil }))
	require.Equal(t, left, kept.IDs())
	messages, _ := f.consume(b)
	assert.Equal(t, sent, f.take(messages, 1))
}

func TestNothingIsSentToANewStreamUntilAllConsumersAreBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	b, slow := f.declared(), f.sub
	require.NoError(t, f.admin().DeleteStream(t.Context(), f.stream().CachedInfo().Config.Name))
	f.sub.Handler = "quick"
	require.NoError(t, b.Declare(t.Context(), f.sub))
	f.send(b, 1, 1)
	backlog, err := b.Backlog(t.Context(), slow)
	require.NoError(t, err)
	assert.EqualValues(t, 1, backlog)
}
