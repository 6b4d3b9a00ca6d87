//go:build brokers

package rocketmq

import (
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

func marks(messages message.Messages) (first []bool) {
	for _, msg := range messages {
		first = append(first, backends.IsFirstDelivery(msg.Context()))
	}
	return first
}

func TestASlowMessageIsPassedWithinABound(t *testing.T) {
	f := newFixture(t)
	f.backend.cfg.maxAhead, f.sub.Prefetch = 50, 2
	f.declare()
	sent := numbered("m", 60)
	f.send(sent...)
	messages := f.consume(f.backend)
	f.take(messages, 5)
	slow := testenv.Receive(t, messages)

	assert.Equal(t, sent[6:55].IDs(), f.take(messages, 49).IDs())
	f.awaitLog("waits for the ack of offset 5")
	assert.Empty(t, messages)
	f.awaitBacklog(55) // only the acks before the slow message are committed

	slow.Ack()
	f.take(messages, 5)
	f.awaitBacklog(0)
}

func TestAStopKeepsAcksAndMarks(t *testing.T) {
	f := newFixture(t)
	f.sub.Prefetch = 3
	f.declare()
	f.send(numbered("m", 6)...)
	b := f.open()
	messages := f.consume(b)
	held := message.Messages{testenv.Receive(t, messages), testenv.Receive(t, messages), testenv.Receive(t, messages)}
	assert.Equal(t, []bool{true, true, true}, marks(held), "a backlog is marked too")
	held[0].Ack()
	require.NoError(t, b.Close())

	again := f.take(f.consume(f.backend), 5)
	assert.Equal(t, []string{"m1", "m2", "m3", "m4", "m5"}, again.IDs())
	assert.Equal(t, []bool{false, false}, marks(again[:2]))
	assert.Equal(t, []bool{true, true}, marks(again[3:]))
}

func TestAConsumerThatIsNotReadHoldsLittleAndGivesWay(t *testing.T) {
	f := newFixture(t)
	f.settings.Partitions, f.sub.PrefetchBytes = 2, 25_000
	f.backend = f.open()
	f.declare()
	for range 20 {
		f.send(sized("a", 10_000), sized("b", 10_000))
	}
	paused := f.consume(f.backend)
	testenv.Eventually(t, "two messages", func() bool { return len(paused) == 2 })

	f.take(f.consume(f.open()), 20)
	f.awaitBacklog(20)
	assert.LessOrEqual(t, len(paused), 4, "two that it holds, and at most two of the queue that has moved")
}

func TestTheQueuesOfADeadConsumerMove(t *testing.T) {
	for name, die := range map[string]func(*testenv.Link){"killed": (*testenv.Link).Cut, "frozen": (*testenv.Link).Stall} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.settings.Partitions, f.settings.Lease = 2, time.Second
			f.backend = f.open()
			f.declare()
			dying, link := f.linked()
			seen := f.consume(dying)
			f.send(numbered("m", 4)...)
			for range 4 {
				testenv.Receive(t, seen)
			}
			die(link)

			again := f.take(f.consume(f.backend), 4)
			assert.ElementsMatch(t, numbered("m", 4).IDs(), again.IDs())
			assert.NotContains(t, marks(again), true)
			_, group := f.names()
			locked, err := f.backend.client.Lock(f.ctx, f.firstQueue(), group, "anyone")
			require.NoError(t, err)
			assert.False(t, locked)
			f.awaitBacklog(0)
			link.Cut()
		})
	}
}

func TestWhatACrashedConsumerSawIsNotMarkedOnceItsLockIsGone(t *testing.T) {
	f := newFixture(t)
	f.declare()
	dying, link := f.linked()
	seen := f.consume(dying)
	f.send(numbered("seen", 1)...)
	require.True(t, backends.IsFirstDelivery(testenv.Receive(t, seen).Context()))
	q := f.firstQueue()
	_, group := f.names()
	members, err := f.backend.client.Members(f.ctx, q.Addr, group)
	require.NoError(t, err)
	link.Cut()
	require.NoError(t, f.backend.client.Unlock(f.ctx, q, group, members[0])) // as the broker does after 60 s

	messages := f.consume(f.backend)
	assert.Equal(t, []bool{false}, marks(f.take(messages, 1)))
	f.send(numbered("fresh", 1)...)
	assert.Equal(t, []bool{true}, marks(f.take(messages, 1)))
}

func TestASubscriptionStartsAtItsRegistrationEvenIfDeclareFailed(t *testing.T) {
	f := newFixture(t)
	f.declare()
	f.send(numbered("older", 3)...)

	f.sub.Handler = "late"
	b, link := f.linked()
	link.Cut()
	err := b.Declare(f.ctx, f.sub)
	require.Error(t, err)
	require.NotErrorIs(t, err, backends.ErrRefused)
	require.Error(t, f.answers(b, sized("unsent", 1))[0])
	link.Heal()
	require.NoError(t, f.answers(b, sized("newer", 1))[0])

	assert.Equal(t, []string{"newer"}, f.take(f.consume(f.backend), 1).IDs())
}

func TestAConsumerStartsWithoutTheNameServer(t *testing.T) {
	f := newFixture(t)
	link := testenv.NewLink(t, f.backend.cfg.nameServers[0])
	link.Cut()
	f.settings.URLs = []string{"rocketmq://" + link.Addr()}
	b := f.open()
	messages, err := b.Subscribe(f.ctx, f.sub.Topic)
	require.NoError(t, err)
	answer := f.answers(b, sized("m", 1))[0]
	require.Error(t, answer)
	require.NotErrorIs(t, answer, backends.ErrUnroutable)

	f.settings.URLs = append(f.settings.URLs, testenv.RocketMQURL(t))
	require.NoError(t, f.open().Ping(f.ctx), "the second name server answers")

	link.Heal()
	require.NoError(t, f.answers(b, sized("m", 1))[0])
	f.take(messages, 1)
}

func TestAddedQueuesAreReadFromTheirStart(t *testing.T) {
	f := newFixture(t)
	f.declare()
	share, topic := f.route()[0], f.firstQueue().Topic
	share.ReadQueues, share.WriteQueues = 2, 2
	require.NoError(t, f.backend.client.SaveTopic(f.ctx, topic, share))
	f.backend.routes.learn(topic, shares{share})
	sent := numbered("m", 4)
	f.send(sent...)
	assert.ElementsMatch(t, sent.IDs(), f.take(f.consume(f.backend), 4).IDs())
}

func TestAnOffsetPastTheEndSkipsNothing(t *testing.T) {
	f := newFixture(t)
	f.declare()
	_, group := f.names()
	require.NoError(t, f.backend.client.Commit(f.ctx, f.firstQueue(), group, 100)) // as if the broker had lost its disk's last writes
	sent := numbered("m", 3)
	f.send(sent...)
	assert.Equal(t, sent.IDs(), f.take(f.consume(f.backend), 3).IDs())
	f.awaitLog(`level=ERROR msg="the queue went backwards`)
}

func TestExistingTopicAndGroup(t *testing.T) {
	f := newFixture(t)
	topic, group := testenv.Name(t, "ORDERS"), testenv.Name(t, "JAVA")
	f.settings.Topics = map[string]backends.Resource{f.sub.Topic: {Name: topic, Existing: true}}
	f.settings.Groups = map[string]backends.Resource{f.sub.Handler: {Name: group, Existing: true}}
	f.backend = f.open()
	require.ErrorIs(t, f.backend.Declare(f.ctx, f.sub), backends.ErrRefused)

	_, err := f.backend.routes.create(f.ctx, topic, 1)
	require.NoError(t, err)
	q, owner := f.firstQueue(), f.backend.client
	require.NoError(t, owner.SaveGroup(f.ctx, q.Addr, group, nil, "other", 7))
	require.NoError(t, owner.Commit(f.ctx, q, group, 0))
	f.fill(numbered("m", 3)...)
	require.NoError(t, owner.Commit(f.ctx, q, group, 1))
	f.declare()
	f.awaitBacklog(2)

	var kept message.Messages
	require.NoError(t, f.backend.Remove(f.ctx, f.sub, func(batch []*message.Message) error { kept = append(kept, batch...); return nil }))
	assert.Equal(t, []string{"m1", "m2"}, kept.IDs())
	settings, err := owner.Group(f.ctx, q.Addr, group)
	require.NoError(t, err)
	assert.EqualValues(t, 7, settings.Since("other"), "the group is neither changed nor deleted")
}

func TestRemoveRefusesAGroupWithMembers(t *testing.T) {
	f := newFixture(t)
	f.sub.Handler = "h:...........................................................................long" // the longest name of a group
	f.declare()
	b := f.open()
	messages := f.consume(b)
	f.send(sized("m", 1))
	f.take(messages, 1)
	keep := func([]*message.Message) error { return errors.New("the group is empty") }
	require.ErrorIs(t, f.backend.Remove(f.ctx, f.sub, keep), backends.ErrRefused)
	require.NoError(t, b.Close())
	require.NoError(t, f.backend.Remove(f.ctx, f.sub, keep))
	assert.ErrorIs(t, f.answers(f.backend, sized("m", 1))[0], backends.ErrUnroutable)
}
