//go:build brokers

package kafka

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestASlowMessageHoldsUpNoOtherAndIsNotCommitted(t *testing.T) {
	f := newFixture(t)
	b, ids := f.declared(), numbered("m", 3000)
	f.send(b, ids...)
	r := f.consume(b)
	r.next()
	require.Equal(t, ids[1:], r.take(len(ids)-1))
	f.awaitBacklog(b, 1)
	offsets, err := f.admin.FetchOffsets(f.Context(), f.group)
	require.NoError(t, err)
	assert.Zero(t, offsets[f.sub.Topic][0].At)

	r.stop()
	f.send(b, "new")
	assert.Equal(t, []string{"again m0", "new"}, f.consume(b).take(2))
}

func TestAfterACleanStopUnreadRecordsAreFirstDeliveries(t *testing.T) {
	f := newFixture(t)
	f.sub.Prefetch = 1
	b := f.declared()
	f.send(b, "seen", "fetched")
	r := f.consume(b)
	r.next()
	r.stop()
	assert.Zero(t, f.members())
	assert.Equal(t, []string{"again seen", "fetched"}, f.consume(b).take(2))
}

func TestAPeerTakesOverFromADeadConsumer(t *testing.T) {
	f := newFixture(t)
	dead, link := f.linked(func(s *backends.Settings) { s.Lease = time.Second })
	peer := f.declared()
	f.send(peer, "acked", "held")
	old := f.consume(dead)
	old.take(1)
	held := old.next()
	f.awaitBacklog(peer, 1)
	link.Cut()

	r := f.consume(peer)
	assert.Equal(t, []string{"again held"}, r.take(1))
	f.send(peer, "new")
	assert.Equal(t, []string{"new"}, r.take(1))
	f.awaitBacklog(peer, 0)

	// It was only cut off. Its late ack must not move the offset back, and it must join again.
	held.Ack()
	link.Heal()
	testenv.Eventually(t, "both are members", func() bool { return f.members() == 2 })
	r.stop()
	f.send(peer, "last")
	assert.Equal(t, "last", old.next().UUID)
}

func TestAReaderThatPausesStaysInItsGroupAndBlocksNoRebalance(t *testing.T) {
	f := newFixture(t)
	f.sub.Ordered, f.sub.Prefetch = true, 4
	b := f.declared(func(s *backends.Settings) { s.Partitions = 2 })
	batch := f.batch(numbered("", 400)...)
	for i, out := range batch {
		out.Message.Metadata[envelope.Key] = strconv.Itoa(i % 10)
	}
	require.NoError(t, errors.Join(b.Send(f.Context(), batch)...))
	paused := f.consume(b)
	testenv.Eventually(t, "the channel is full", func() bool { return len(paused.messages) == f.sub.Prefetch })

	arrived, next := 0, map[string]int{}
	note := func(msg *message.Message) {
		key := msg.Metadata[envelope.Key]
		n, _ := strconv.Atoi(msg.UUID)
		require.LessOrEqual(t, n/10, next[key], "message %d has overtaken another of its key", n)
		if n/10 == next[key] {
			arrived, next[key] = arrived+1, next[key]+1
		}
		msg.Ack()
	}
	peer := f.consume(f.open())
	for range 20 {
		note(peer.next())
	}
	assert.Equal(t, 2, f.members())
	peer.stop()
	for arrived < len(batch) {
		note(paused.next())
	}
	f.awaitBacklog(b, 0)
}

func TestPrefetchBytesBoundsWhatIsHeld(t *testing.T) {
	f := newFixture(t)
	f.sub.PrefetchBytes = 25_000
	b, batch := f.declared(), f.batch("a", "b", "c", "over the bound")
	for i, size := range []int{10_000, 10_000, 10_000, 50_000} {
		batch[i].Message.Payload = make([]byte, size)
	}
	require.NoError(t, errors.Join(b.Send(f.Context(), batch)...))
	r := f.consume(b)
	r.next().Ack()
	second, third := r.next(), r.next()
	second.Ack()
	f.awaitBacklog(b, 2)
	require.Empty(t, r.messages)
	third.Ack()
	assert.Equal(t, []string{"over the bound"}, r.take(1))
}

func (f *fixture) deleteBefore(offset int64) {
	f.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(f.sub.Topic, 0, offset, -1)
	deleted, err := f.admin.DeleteRecords(f.Context(), offsets)
	require.NoError(f, errors.Join(err, deleted.Error()))
}

func TestRecordsLostToRetentionAreReported(t *testing.T) {
	f := newFixture(t)
	b := f.declared()
	f.send(b, numbered("m", 5)...)
	f.deleteBefore(3)
	assert.Equal(t, []string{"m3", "m4"}, f.consume(b).take(2))
	assert.Regexp(t, `level=ERROR msg="messages are lost.* at_most=3\n`, f.log())
	assert.Equal(t, 1, strings.Count(f.log(), "level=ERROR"))
	f.awaitBacklog(b, 0)
}

func TestRecordsLostDuringAPauseAreReported(t *testing.T) {
	f := newFixture(t)
	f.sub.Prefetch, f.sub.PrefetchBytes = 1, 1 // so a fetch has one batch
	b := f.declared()
	for _, id := range numbered("m", 8) {
		batch := f.batch(id)
		batch[0].Message.Payload = make([]byte, 2000)
		require.NoError(t, b.Send(f.Context(), batch)[0])
	}
	r := f.consume(b)
	first := r.next()
	f.deleteBefore(7)
	f.awaitLog("messages are lost")
	for first.Ack(); r.take(1)[0] != "m7"; {
		t.Log("a fetched record has survived")
	}
	f.awaitBacklog(b, 0)
}

func TestAnOffsetPastTheEndSkipsNothing(t *testing.T) {
	f := newFixture(t)
	b := f.declared()
	f.send(b, "a")
	var offsets kadm.Offsets
	offsets.AddOffset(f.sub.Topic, 0, 100, -1)
	require.NoError(t, f.admin.CommitAllOffsets(f.Context(), f.group, offsets))
	r := f.consume(b)
	assert.Equal(t, []string{"again a"}, r.take(1))
	assert.Contains(t, f.log(), "Kafka has lost confirmed messages")
	f.send(b, "b")
	assert.Equal(t, "b", r.next().UUID)
	f.awaitBacklog(b, 1)
}

func TestADeletedTopicIsPutBack(t *testing.T) {
	f := newFixture(t)
	b := f.declared()
	f.send(b, "before")
	r := f.consume(b)
	r.take(1)
	_, err := f.admin.DeleteTopic(f.Context(), f.sub.Topic)
	require.NoError(t, err)
	f.awaitLog("topic was deleted")
	testenv.Eventually(t, "a send succeeds", func() bool { return f.try(b, "after") == nil })
	assert.Equal(t, "after", r.next().UUID)
}

func TestOnlyCommittedTransactionsArrive(t *testing.T) {
	f := newFixture(t)
	b, producer := f.declared(), f.client(kgo.TransactionalID(f.group), kgo.DefaultProduceTopic(f.sub.Topic))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(f.Context(), kgo.StringRecord(fmt.Sprint("committed: ", outcome))).FirstErr())
		require.NoError(t, producer.EndTransaction(f.Context(), outcome))
	}
	r := f.consume(b)
	msg := r.next()
	assert.Equal(t, "committed: true", string(msg.Payload))
	msg.Payload[0] = 'X'
	msg.Nack()
	again := r.next()
	assert.Equal(t, msg.UUID, again.UUID)
	assert.Equal(t, "committed: true", string(again.Payload))
	again.Ack()
	f.awaitBacklog(b, 0)
	assert.Empty(t, r.messages)
}
