//go:build brokers

package kafka

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

// memory stands for the service's database. It serves one subscription.
type memory struct {
	mu    sync.Mutex
	notes map[backends.Note]int64
}

func (m *memory) Load(context.Context, string) (map[backends.Note]int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.notes), nil
}

func (m *memory) Save(_ context.Context, _ string, notes map[backends.Note]int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.notes, notes)
	return nil
}

func (m *memory) Forget(context.Context, string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.notes)
	return nil
}

// withDatabase gives all the backends that it is applied to the same memory.
func withDatabase() func(*backends.Settings) {
	shared := &memory{notes: map[backends.Note]int64{}}
	return func(s *backends.Settings) { s.Memory = shared }
}

func takenOver(s *backends.Settings) {
	s.Groups = map[string]backends.Resource{"ledger": {Existing: true}}
}

// commit sets the group's offset as another client would.
func (f *fixture) commit(partition int32, offset kadm.Offset) {
	f.Helper()
	offset.Topic, offset.Partition = f.sub.Topic, partition
	require.NoError(f, f.admin.CommitAllOffsets(f.Context(), f.group, kadm.Offsets{f.sub.Topic: {partition: offset}}))
}

func (f *fixture) committed() kadm.Offset {
	f.Helper()
	offsets, err := f.admin.FetchOffsets(f.Context(), f.group)
	require.NoError(f, err)
	return offsets[f.sub.Topic][0].Offset
}

func bare(offset int64) kadm.Offset { return kadm.Offset{At: offset, LeaderEpoch: -1} }

func (f *fixture) remakeTopic() {
	f.Helper()
	_, err := f.admin.DeleteTopic(f.Context(), f.sub.Topic)
	require.NoError(f, err)
	f.createTopic()
	f.raw.PurgeTopicsFromProducing(f.sub.Topic)
}

// ids acks n messages, and returns their ids.
func (r *reader) ids(n int) (ids []string) {
	r.Helper()
	for range n {
		msg := r.next()
		ids = append(ids, msg.UUID)
		msg.Ack()
	}
	return ids
}

func TestAllOfATopicThatWasMadeAgainArrives(t *testing.T) {
	t.Parallel()
	nothing, later := func(*backends.Settings) {}, numbered("new", 8)
	for name, c := range map[string]struct {
		stops, lateCommit bool
		group, database   func(*backends.Settings)
	}{
		"running":                      {false, false, nothing, nothing},
		"running in an existing group": {false, false, takenOver, nothing},
		"stopped":                      {true, false, nothing, nothing},
		"stopped, with a database":     {true, false, nothing, withDatabase()},
		"stopped in an existing group": {true, false, takenOver, withDatabase()},
		"stopped after a late commit":  {true, true, nothing, nothing},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createTopic()
			f.commit(0, bare(0))
			b := f.declared(c.group, c.database)
			f.produce(numbered("old", 5)...)
			r := f.consume(b)
			r.take(4)
			last := r.next()
			f.awaitBacklog(b, 1)
			if c.stops {
				r.stop()
			}
			old := f.committed()

			f.remakeTopic()
			f.produce(later...)
			last.Ack()
			if c.lateCommit {
				f.commit(0, old)
			}
			if c.stops {
				b = f.open(c.group, c.database)
				f.awaitBacklog(b, 8)
				r = f.consume(b)
			}
			for _, want := range later {
				require.Equal(t, []string{want}, r.ids(1))
			}
			f.awaitBacklog(b, 0)
		})
	}
}

func TestATakeoverDoesNotGuessWhatWasHandled(t *testing.T) {
	f := newFixture(t)
	f.createTopic()
	_, err := f.admin.CreatePartitions(f.Context(), 2, f.sub.Topic)
	require.NoError(t, err)
	b := f.open(takenOver)
	testenv.Eventually(t, "the partitions are ready", func() bool {
		ends, err := f.admin.ListEndOffsets(uncached(f.Context()), f.sub.Topic)
		return errors.Join(err, ends.Error()) == nil && len(ends[f.sub.Topic]) == 3
	})
	f.produce("handled", "waiting")
	requireRefused := func(why string) {
		err := b.Declare(f.Context(), f.sub)
		require.ErrorIs(t, err, backends.ErrRefused)
		require.ErrorContains(t, err, why)
	}
	f.commit(1, bare(0))
	requireRefused("no offset in partition 0")
	f.commit(0, bare(100))
	requireRefused("the offset 100 in partition 0, which ends at 2")

	f.commit(0, bare(1))
	require.NoError(t, b.Declare(f.Context(), f.sub), "partition 2 has no offset, but it is empty")
	record := foreign("", idHeader, "new")
	record.Topic, record.Partition = f.sub.Topic, 2
	require.NoError(t, f.raw.ProduceSync(f.Context(), record).FirstErr())
	assert.ElementsMatch(t, []string{"waiting", "new"}, f.consume(f.declared(takenOver)).ids(2))
}

// edit changes the group's progress, as if the log had changed under it.
func (f *fixture) edit(b *backend, change func(*progress)) {
	f.Helper()
	t, err := b.target(f.sub)
	require.NoError(f, err)
	s, err := b.standing(f.Context(), t)
	require.NoError(f, err)
	p := s.partitions[0]
	change(&p)
	s.partitions[0] = p
	require.NoError(f, b.save(f.Context(), t, s))
}

func TestAnOffsetPastTheEndGoesBackOnlyToTheTakeover(t *testing.T) {
	f := newFixture(t)
	f.createTopic()
	f.produce("theirs", "theirs too", "ours")
	f.commit(0, bare(2))
	b := f.declared(takenOver)
	f.edit(b, func(p *progress) { p.Offset, p.epoch = 100, -1 })
	require.Equal(t, []string{"ours"}, f.consume(b).ids(1))
	testenv.Eventually(t, "the offset is in the log", func() bool { return f.committed().At == 3 })
}

func TestADatabaseKeepsTheBackup(t *testing.T) {
	f := newFixture(t)
	database := withDatabase()
	f.createTopic()
	f.produce("older")
	forget := func() {
		_, err := f.admin.DeleteGroup(f.Context(), f.group)
		require.NoError(t, err)
	}
	f.send(f.declared(), "waiting")
	forget()
	b := f.declared(database)
	f.awaitBacklog(b, 1) // by the backup in Kafka, as the first release left it
	require.NoError(t, b.writeBackup(f.Context(), target{topic: backends.Resource{Name: f.sub.Topic}, group: backends.Resource{Name: f.group}}, backup{}))
	forget()
	f.awaitBacklog(f.declared(database), 1)

	require.NoError(t, b.Remove(f.Context(), f.sub, func([]*message.Message) error { return nil }))
	f.produce("between")
	b = f.declared(database)
	f.send(b, "new")
	assert.Equal(t, []string{"new"}, f.consume(b).ids(1), "a subscription of the same name starts afresh")
}
