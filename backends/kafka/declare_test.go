//go:build brokers

package kafka

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestASubscriptionStartsAtItsRegistration(t *testing.T) {
	f := newFixture(t)
	f.createTopic()
	f.produce("older")
	b := f.declared()
	f.produce("newer")
	f.declared()
	assert.Equal(t, []string{"newer"}, f.consume(b).take(1))
}

func TestADeclarationThatFailedCountsFromItsFirstTry(t *testing.T) {
	f := newFixture(t)
	f.createTopic()
	older := toRecord(f.sub.Topic, message.NewMessage("older", nil))
	older.Timestamp = time.Now().Add(-time.Second)
	require.NoError(t, f.raw.ProduceSync(f.Context(), older).FirstErr())

	b, link := f.linked()
	link.Cut()
	ctx, cancel := context.WithTimeout(f.Context(), 200*time.Millisecond)
	defer cancel()
	err := b.Declare(ctx, f.sub)
	require.Error(t, err)
	require.NotErrorIs(t, err, backends.ErrRefused)
	require.Error(t, b.Ping(ctx))
	f.produce("meanwhile")

	link.Heal()
	f.awaitBacklog(f.open(), 1) // with no further call to b
	assert.Equal(t, []string{"meanwhile"}, f.consume(b).take(1))
}

// Deleting a group leaves Kafka as the expiry of its offsets does.
func TestAGroupWhoseOffsetsExpiredGoesOnFromItsBackup(t *testing.T) {
	f := newFixture(t)
	f.createTopic()
	f.produce("older")
	f.send(f.declared(), "waiting")
	_, err := f.admin.DeleteGroup(f.Context(), f.group)
	require.NoError(t, err)
	f.produce("later")
	f.awaitBacklog(f.open(), 2)

	assert.Equal(t, []string{"again waiting", "again later"}, f.consume(f.declared()).take(2))
	assert.Contains(t, f.log(), "offsets have expired or were deleted")
}

func TestExistingTopicAndGroup(t *testing.T) {
	f := newFixture(t)
	theirs, sub := testenv.Name(t, "their group"), f.sub
	sub.Topic = "paid"
	b := f.open(func(s *backends.Settings) {
		s.Topics = map[string]backends.Resource{"paid": {Name: f.sub.Topic, Existing: true}}
		s.Groups = map[string]backends.Resource{"ledger": {Name: theirs, Existing: true}}
	})
	requireRefused := func(why string) {
		err := b.Declare(f.Context(), sub)
		require.ErrorIs(t, err, backends.ErrRefused)
		require.ErrorContains(t, err, why)
	}
	requireRefused("Kafka does not have it")
	f.createTopic()
	requireRefused("it has no offsets")

	f.produce("handled", "waiting")
	var offsets kadm.Offsets
	offsets.AddOffset(f.sub.Topic, 0, 1, -1)
	require.NoError(t, f.admin.CommitAllOffsets(f.Context(), theirs, offsets))
	f.sub = sub
	require.NoError(t, b.Declare(f.Context(), sub))
	require.NoError(t, b.Remove(f.Context(), sub, func([]*message.Message) error { return errors.New("it is not ours to empty") }))
	r := f.consume(b)
	assert.Equal(t, []string{"again waiting"}, r.take(1), "its last owner may have seen it")
	f.send(b, "new")
	assert.Equal(t, []string{"new"}, r.take(1))
	f.sub.Topic = b.cfg.Topics["paid"].Name // for the clean-up
}

func TestTooManyReplicasAreRefused(t *testing.T) {
	f := newFixture(t)
	err := f.open(func(s *backends.Settings) { s.Replicas = 99 }).Declare(f.Context(), f.sub)
	assert.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "REPLICATION_FACTOR")
}

func TestRemove(t *testing.T) {
	f := newFixture(t)
	b, operator := f.declared(), f.open()
	f.send(b, "held", "acked")
	r := f.consume(b)
	r.next()
	r.take(1)
	var kept []string
	keep := func(messages []*message.Message) error {
		kept = append(kept, message.Messages(messages).IDs()...)
		if len(kept) == 1 {
			f.produce("late") // from a sender that has just seen the group
		}
		return nil
	}
	require.ErrorIs(t, operator.Remove(f.Context(), f.sub, keep), backends.ErrRefused)
	require.Empty(t, kept)

	r.stop()
	require.NoError(t, operator.Remove(f.Context(), f.sub, keep))
	assert.Equal(t, []string{"held", "late"}, kept)
	require.ErrorIs(t, f.try(b, "unroutable"), backends.ErrUnroutable)

	f.produce("between")
	again := f.declared()
	f.send(again, "new")
	assert.Equal(t, []string{"new"}, f.consume(again).take(1), "a subscription of the same name starts afresh")
}
