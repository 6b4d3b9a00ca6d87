//go:build brokers

package rocketmq

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/testenv"
)

// deleteTopic does what mqadmin deleteTopic does. The offsets of all groups go too.
func (f *fixture) deleteTopic(q remoting.Queue) {
	f.Helper()
	client := f.backend.client
	_ = client.DeleteTopic(f.ctx, q.Addr, q.Topic) // a broker without timers fails, after it has done the work
	require.NoError(f, client.DeleteRoute(f.ctx, f.backend.cfg.nameServers[0], q.Topic))
}

// handleAndStop has a consumer take n messages, and stop.
func (f *fixture) handleAndStop(n int) []string {
	f.Helper()
	b := f.open()
	taken := f.take(f.consume(b), n)
	require.NoError(f, b.Close())
	return taken.IDs()
}

// pause lets the broker's clock move on, as any real loss does.
func pause() { time.Sleep(2 * shortestLoss * time.Millisecond) }

func TestARunningConsumerReadsARefilledQueueFromItsStart(t *testing.T) {
	f := newFixture(t)
	f.declare()
	q := f.firstQueue()
	b, link := f.linked()
	messages := f.consume(b)
	f.fill(numbered("old", 5)...)
	f.take(messages, 5)
	f.awaitBacklog(0)

	link.Cut()
	f.deleteTopic(q)
	pause()
	f.backend = f.open()
	f.declare()
	sent := numbered("new", 8)
	f.fill(sent...)
	link.Heal()
	require.Equal(t, "new0", testenv.Receive(t, messages).UUID)
	assert.Equal(t, sent[1:].IDs(), f.take(messages, 7).IDs())
	f.awaitLog("the queue went backwards")
}

func TestASavedOffsetDoesNotOutliveItsLog(t *testing.T) {
	f := newFixture(t)
	f.declare()
	f.fill(numbered("old", 5)...)
	f.handleAndStop(5)

	// A broker saves offsets apart from its log, so they can survive it.
	q, saved := f.firstQueue(), map[int]int64{}
	_, group := f.names()
	for _, id := range []int{0, seenNotes, stampNote(q, 0).ID, stampNote(q, 1).ID} {
		var err error
		saved[id], err = f.backend.client.Offset(f.ctx, note(q, id), group)
		require.NoError(t, err)
	}
	f.deleteTopic(q)
	pause()
	f.backend = f.open()
	f.declare()
	sent := numbered("new", 8)
	f.fill(sent...)
	for id, offset := range saved {
		require.NoError(t, f.backend.client.Commit(f.ctx, note(q, id), group, offset))
	}

	backlog, err := f.backend.Backlog(f.ctx, f.sub)
	require.NoError(t, err)
	require.EqualValues(t, 8, backlog)
	assert.Equal(t, sent.IDs(), f.handleAndStop(8))
}

func TestADeletedTopicIsMadeAgainAndAStoppedHandlerMissesNothing(t *testing.T) {
	f := newFixture(t)
	f.declare()
	stopped := f.sub
	_, stoppedGroup := f.names()
	f.sub.Handler = "running"
	f.declare()
	messages := f.consume(f.open())
	f.fill(numbered("old", 5)...)
	f.take(messages, 5)

	q := f.firstQueue()
	require.NoError(t, f.backend.client.DeleteGroup(f.ctx, q.Addr, stoppedGroup))
	f.deleteTopic(q)
	pause()
	began := time.Now()
	testenv.Eventually(t, "the topic and the group", func() bool { return f.answers(f.backend, sized("new", 1))[0] == nil })
	assert.Equal(t, []string{"new"}, f.take(messages, 1).IDs())
	t.Log("the consumer went on after", time.Since(began))

	f.sub = stopped
	f.declare()
	f.fill(sized("later", 1))
	assert.Equal(t, []string{"new"}, f.handleAndStop(1))
}

// takenOver returns a fixture whose group is another client's, and has handled three of five messages.
func takenOver(t *testing.T) (f *fixture, commit func(int64)) {
	f = newFixture(t)
	group := testenv.Name(t, "JAVA")
	f.declare()
	f.fill(numbered("m", 5)...)
	q := f.firstQueue()
	require.NoError(t, f.backend.client.SaveGroup(f.ctx, q.Addr, group, nil, "other", 7))
	commit = func(offset int64) { require.NoError(t, f.backend.client.Commit(f.ctx, q, group, offset)) }
	commit(3)
	f.settings.Groups = map[string]backends.Resource{f.sub.Handler: {Name: group, Existing: true}}
	f.backend = f.open()
	return f, commit
}

func TestAGroupNeverGoesBackBeforeItsTakeover(t *testing.T) {
	for name, offset := range map[string]int64{"past the end": 100, "an older commit": 1, "none": -1} {
		t.Run(name, func(t *testing.T) {
			f, commit := takenOver(t)
			f.declare()
			commit(offset)
			f.declare()
			assert.Equal(t, []string{"m3", "m4"}, f.handleAndStop(2))
		})
	}
}

func TestAGroupThatIsPastTheEndIsNotTakenOver(t *testing.T) {
	f, commit := takenOver(t)
	commit(100)
	err := f.backend.Declare(f.ctx, f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "past the end")
}

func TestWhatAnotherClientHandledMeanwhileDoesNotComeAgain(t *testing.T) {
	f, commit := takenOver(t)
	f.declare()
	f.handleAndStop(2)
	pause()
	f.fill(numbered("java", 3)...)
	commit(8)
	pause()
	f.fill(sized("ours", 1))
	assert.Equal(t, []string{"ours"}, f.handleAndStop(1))
}

func TestAnOperatorCanMoveAGroupBothWays(t *testing.T) {
	f, _ := takenOver(t)
	f.declare()
	f.handleAndStop(2)
	q := f.firstQueue()
	_, group := f.names()
	reset := func(offset string) {
		const resetOffset = 222
		_, err := f.backend.client.Call(f.ctx, q.Addr, resetOffset, remoting.Fields{
			"topic": q.Topic, "group": group, "queueId": "0", "offset": offset, "timestamp": "0", "isForce": "true",
		}, nil)
		require.NoError(t, err)
	}
	reset("1")
	assert.Equal(t, []string{"m1", "m2", "m3", "m4"}, f.handleAndStop(4))
	pause()
	f.fill(numbered("skipped", 2)...)
	reset("7")
	pause()
	f.fill(sized("next", 1))
	assert.Equal(t, []string{"next"}, f.handleAndStop(1))
}

func TestATransientSubscriptionSkipsWhatIsOld(t *testing.T) {
	f := newFixture(t)
	f.settings.Topics = map[string]backends.Resource{backends.HealingTopic: {Name: testenv.Name(t, "healing")}}
	f.settings.Partitions, f.sub.Topic, f.sub.Transient = 4, backends.HealingTopic, true
	f.backend = f.open()
	f.declare()
	require.Equal(t, 1, f.route()[0].ReadQueues)

	f.fill(numbered("old", 3)...)
	pause()
	f.backend.cfg.transientLife = 50 * time.Millisecond
	messages := f.consume(f.backend)
	f.awaitBacklog(0)
	f.fill(sized("recent", 1))
	assert.Equal(t, []string{"recent"}, f.take(messages, 1).IDs())
}
