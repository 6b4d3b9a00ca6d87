//go:build integration

package redis

import (
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func discard([]*message.Message) error { return nil }

func TestAnEntryGoesOnceEveryGroupHasAckedIt(t *testing.T) {
	f := shared(t)
	slow := f.handler("slow")
	b := f.declared(f.sub, slow)
	f.send(b, 0, 1200)
	fast, _ := f.consume(b, f.sub)
	f.take(fast, 0, 1200)
	f.awaitBacklog(b, f.sub, 0)
	assert.Equal(t, 1200, f.length(), "one group has read nothing")

	messages, stop := f.consume(b, slow)
	f.take(messages, 0, 1000)
	held := f.hold(messages, 1000, 1)[0]
	f.take(messages, 1001, 199)
	f.awaitBacklog(b, slow, 1)
	assert.Equal(t, 200, f.length(), "it goes up to the entry that is still held")
	held.Ack()
	stop()
	assert.Zero(t, f.length())

	f.send(b, 0, 5)
	f.take(fast, 0, 5)
	f.awaitBacklog(b, f.sub, 0)
	require.NoError(t, b.Remove(t.Context(), slow, discard))
	assert.Zero(t, f.length(), "a removed group holds nothing back")
}

func TestANewGroupStartsAtTheEndAndCountsItsBacklog(t *testing.T) {
	f := shared(t)
	b, late := f.declared(f.sub), f.handler("late")
	f.send(b, 0, 10)
	require.NoError(t, b.Declare(t.Context(), late))
	f.send(b, 10, 3)
	assert.Equal(t, []int{13, 3}, []int{f.backlog(b, f.sub), f.backlog(b, late)})
	messages, _ := f.consume(b, late)
	f.take(messages, 10, 3)
}

func TestRemoveEndsBesideABusySenderAndLosesNothing(t *testing.T) {
	f := shared(t)
	b, sender := f.declared(f.sub), f.open()
	f.send(b, 0, 700)
	kept := 0
	require.NoError(t, b.Remove(t.Context(), f.sub, func(batch []*message.Message) error {
		kept += len(batch)
		assert.ErrorIs(t, sender.Publish(f.sub.Topic, numbered(0, 1, 1)...), backends.ErrUnroutable)
		return nil
	}))
	assert.Equal(t, 700, kept)
	assert.Zero(t, f.raw.Exists(t.Context(), f.stream).Val())
}

func TestDeclaringUndoesARemovalThatFailed(t *testing.T) {
	f := shared(t)
	b := f.declared(f.sub)
	f.send(b, 0, 2)
	require.ErrorIs(t, b.Remove(t.Context(), f.sub, func([]*message.Message) error { return assert.AnError }), assert.AnError)
	messages, _ := f.consume(b, f.sub)
	f.send(b, 2, 1)
	assert.ElementsMatch(t, []string{"0", "1", "2"}, []string{testenv.Receive(t, messages).UUID, testenv.Receive(t, messages).UUID, testenv.Receive(t, messages).UUID})
}

func TestAPeerTakesOverFromASilentConsumerInOrder(t *testing.T) {
	f := shared(t)
	f.sub.Ordered, f.sub.Prefetch = true, 4
	short := func(s *backends.Settings) { s.Lease = 2 * time.Second }
	url, link := testenv.LinkRedis(t)
	silent, _ := f.consume(f.open(short, func(s *backends.Settings) { s.URLs = []string{url} }), f.sub)
	peer := f.open(short)
	f.send(peer, 0, 10)
	held := f.hold(silent, 0, 4)
	messages, _ := f.consume(peer, f.sub)
	select {
	case msg := <-messages:
		t.Fatalf("message %s left a consumer that is alive", msg.UUID)
	case <-time.After(3 * time.Second): // longer than the lease
	}
	link.Stall()
	assert.False(t, backends.IsFirstDelivery(f.hold(messages, 0, 4)[0].Context()))
	link.Heal()
	testenv.Receive(t, held[0].Context().Done())
}

func TestEntriesWhoseAnswerWasLostAreNotOvertaken(t *testing.T) {
	f := shared(t)
	f.sub.Ordered, f.sub.Prefetch = true, 1
	b := f.open()
	messages, _ := f.consume(b, f.sub)
	f.send(b, 0, 3)
	first := f.hold(messages, 0, 1)[0]
	name := f.raw.XInfoConsumers(t.Context(), f.stream, "shop/ledger").Val()[0].Name
	f.do("XREADGROUP", "GROUP", "shop/ledger", name, "COUNT", 1, "STREAMS", f.stream, ">")
	first.Ack()
	f.take(messages, 1, 2)
}

func TestAConsumerTakesNoMoreBytesThanItsPrefetch(t *testing.T) {
	f := shared(t)
	f.sub.PrefetchBytes = 250_000
	b := f.declared(f.sub)
	require.NoError(t, b.Publish(f.sub.Topic, numbered(0, 10, 100_000)...))
	messages, _ := f.consume(b, f.sub)
	held := f.hold(messages, 0, 2)
	assert.EqualValues(t, 3, f.raw.XPending(t.Context(), f.stream, "shop/ledger").Val().Count)
	held[0].Ack()
	held[1].Ack()
	f.take(messages, 2, 8)
}

func TestHealingKeepsOnlyItsLastMinute(t *testing.T) {
	f, _ := private(t)
	f.sub.Topic, f.sub.Transient, f.stream = backends.HealingTopic, true, "millrace:topic:"+backends.HealingTopic
	b := f.declared(f.sub)
	for _, age := range []time.Duration{2 * time.Minute, time.Second} {
		f.do("XADD", f.stream, fmt.Sprint(time.Now().Add(-age).UnixMilli()), "payload", "x")
	}
	f.send(b, 0, 1)
	assert.Equal(t, 2, f.length())
}

func TestAnExistingStreamIsNeitherMadeNorTrimmed(t *testing.T) {
	f := shared(t)
	f.stream = testenv.Name(t, "theirs")
	b := f.open(func(s *backends.Settings) {
		s.Topics = map[string]backends.Resource{f.sub.Topic: {Name: f.stream, Existing: true}}
		s.Groups = map[string]backends.Resource{"old": {Name: "theirs", Existing: true}}
	})
	err := b.Declare(t.Context(), f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "the stream is marked as existing")
	f.do("XADD", f.stream, "*", "payload", "before")
	assert.ErrorContains(t, b.Declare(t.Context(), f.handler("old")), "the group is marked as existing")

	messages, stop := f.consume(b, f.sub)
	id := f.raw.XAdd(t.Context(), &goredis.XAddArgs{Stream: f.stream, Values: []string{"payload", "{}", "region", "eu", "metadata", "plain"}}).Val()
	msg := testenv.Receive(t, messages)
	assert.Equal(t, f.stream+"/"+id, msg.UUID)
	assert.Equal(t, message.Metadata{"region": "eu", "metadata": "plain", envelope.StandInID: msg.UUID}, msg.Metadata)
	msg.Ack()
	stop()
	require.NoError(t, b.Remove(t.Context(), f.sub, discard))
	assert.Equal(t, 2, f.length())
}

func TestAKeyOfAnotherTypeIsRefused(t *testing.T) {
	f := shared(t)
	f.do("SET", f.stream, "mine")
	b := f.open()
	assert.ErrorIs(t, b.Declare(t.Context(), f.sub), backends.ErrRefused)
	err := b.Publish(f.sub.Topic, numbered(0, 1, 1)...)
	assert.ErrorContains(t, err, "other than a stream")
	assert.NotErrorIs(t, err, backends.ErrRefused, "it is not the message's fault")
}
