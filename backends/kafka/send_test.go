//go:build brokers

package kafka

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestABadMessageFailsNoNeighbour(t *testing.T) {
	f := newFixture(t)
	f.createTopic("max.message.bytes", "20000", "cleanup.policy", "compact")
	b := f.declared(f.compacted, func(s *backends.Settings) { s.MaxPayload = 100_000 })
	batch := f.batch("a", "over the topic's", "b", "no key", "c", "over the service's", "bad topic", "d")
	for _, out := range batch {
		out.Message.Metadata[envelope.Key], out.Message.Payload = "k", make([]byte, 9000)
	}
	batch[1].Message.Payload, batch[5].Message.Payload = make([]byte, 30_000), make([]byte, 1<<20)
	delete(batch[3].Message.Metadata, envelope.Key)
	batch[6].Topic = "no spaces"

	refused := map[int]string{1: "max.message.bytes of 20000", 3: "compacted topic", 5: "limits.payload", 6: "topic name"}
	for i, answer := range b.Send(f.Context(), batch) {
		if cause, bad := refused[i]; bad {
			assert.ErrorIs(t, answer, backends.ErrRefused)
			assert.ErrorContains(t, answer, cause)
		} else {
			assert.NoError(t, answer, "message %d", i)
		}
	}
	assert.Equal(t, []string{"a", "b", "c", "d"}, f.consume(b).take(4))

	// The operator raises the limit and replays, with no restart.
	_, err := f.admin.AlterTopicConfigs(f.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("50000")}}, f.sub.Topic)
	require.NoError(t, err)
	testenv.Eventually(t, "the message fits", func() bool { return b.Send(f.Context(), batch[1:2])[0] == nil })
}

func TestTheLargestMessageArrivesInItsPlace(t *testing.T) {
	f := newFixture(t)
	b, batch := f.declared(), f.batch("before", "largest", "after")
	batch[1].Message.Payload = make([]byte, 4<<20)
	batch[1].Message.Metadata["m"] = strings.Repeat("m", envelope.MaxMetadata-1)
	require.NoError(t, errors.Join(b.Send(f.Context(), batch)...))
	assert.Equal(t, []string{"before", "largest", "after"}, f.consume(b).take(3))
}

func TestAForeignGroupMakesATopicRoutableUntilItIsAbandoned(t *testing.T) {
	f := newFixture(t)
	b := f.open()
	require.ErrorIs(t, f.try(b, "no topic"), backends.ErrUnroutable)
	f.createTopic()
	batch := f.batch("no group", "optional")
	batch[1].Message.Metadata[envelope.Optional] = "true"
	answers := b.Send(f.Context(), batch)
	require.ErrorIs(t, answers[0], backends.ErrUnroutable)
	require.NoError(t, answers[1], "a group may be there by now")

	// It has committed nothing so far.
	foreign := f.client(kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(f.sub.Topic), kgo.DisableAutoCommit())
	records := foreign.PollFetches(testenv.Patience(t)).Records()
	require.Len(t, records, 1, "an unroutable message is not written")
	testenv.Eventually(t, "the member counts", func() bool { return f.try(b, "member") == nil })

	require.NoError(t, foreign.CommitRecords(f.Context(), records...))
	foreign.Close()
	testenv.Eventually(t, "the group no longer counts", func() bool { return errors.Is(f.try(b, "abandoned"), backends.ErrUnroutable) })

	theirs := func(s *backends.Settings) { s.Topics = map[string]backends.Resource{f.sub.Topic: {Existing: true}} }
	f.send(f.open(theirs), "offsets are enough")
	_, err := f.admin.DeleteGroup(f.Context(), f.group)
	require.NoError(t, err)
	console := f.client(kgo.ConsumerGroup(consolePrefix+f.group), kgo.ConsumeTopics(f.sub.Topic), kgo.DisableAutoCommit())
	require.NoError(t, console.CommitRecords(f.Context(), console.PollFetches(testenv.Patience(t)).Records()...))
	require.ErrorIs(t, f.try(f.open(theirs), "only looked at"), backends.ErrUnroutable)
}

func TestSendEndsWithItsContextWhileTheBrokerIsSilent(t *testing.T) {
	f := newFixture(t)
	b, link := f.linked()
	require.NoError(t, b.Declare(f.Context(), f.sub))
	f.send(b, "before")
	link.Stall()
	// First with a fresh route, and later when it must be looked up again.
	for began := time.Now(); time.Since(began) < routeLife*3/2; {
		ctx, cancel := context.WithTimeout(f.Context(), 200*time.Millisecond)
		answer := b.Send(ctx, f.batch("during"))[0]
		deadline, _ := ctx.Deadline()
		cancel()
		require.ErrorIs(t, answer, context.DeadlineExceeded)
		require.Less(t, time.Since(deadline), callTimeout/2)
	}
	link.Heal()
	f.send(b, "after")
	ids, r := []string{}, f.consume(b)
	for !slices.Contains(ids, "after") {
		ids = append(ids, r.take(1)...)
	}
	assert.Equal(t, "before", ids[0])
}

func TestNamesThatKafkaDoesNotTake(t *testing.T) {
	f := newFixture(t)
	name := f.sub.Topic
	b := f.declared()
	f.sub.Topic, f.sub.Handler = strings.ReplaceAll(name, "_", "."), "dots"
	err := b.Declare(f.Context(), f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	require.ErrorContains(t, err, name)
	require.ErrorIs(t, f.try(b, "m"), backends.ErrUnroutable)

	f.sub.Topic, f.sub.Handler = strings.ReplaceAll(name, "_", ":"), "colon:s"
	require.NoError(t, b.Declare(f.Context(), f.sub))
	f.send(b, "m")
	assert.Equal(t, []string{"m"}, f.consume(b).take(1))
	f.sub.Topic = name
}
