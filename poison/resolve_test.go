package poison_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/poison"
)

func TestReplayGoesOnceToOnlyTheHandlerThatFailed(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		ctx, msg := t.Context(), keyed("a", "k")
		_, err := queue.Subscribe(ctx, s.DB, tables.Subscription{Queue: tables.HandlerQueue("shop", "coupon"), Topic: topic}, 0)
		require.NoError(t, err)
		f := failure(msg)
		f.Attempts = []poison.Attempt{{Number: 6}}
		id, answers := s.add(f), make(chan error)
		for range 4 {
			go func() { answers <- s.Poison.Replay(ctx, id) }()
		}
		for range 4 {
			if err := testenv.Receive(t, answers); err != nil {
				require.ErrorIs(t, err, poison.ErrResolved)
			}
		}
		require.ErrorIs(t, s.Poison.Discard(ctx, id), poison.ErrResolved)

		require.Equal(t, 1, s.Stored().Queued().Count())
		d := s.next("a")
		require.True(t, msg.Equals(d.Message))
		require.Equal(t, topic, d.Topic)
		require.Empty(t, d.Attempts)
		require.Equal(t, poison.Replayed, s.get(id).State)
		require.NotZero(t, s.get(id).ResolvedAt)
		require.Nil(t, s.get(id).Corrected)
	})
}

func TestCorrectedReplayKeepsBothPayloads(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		for _, corrected := range []string{"mended", ""} {
			id := s.add(failure(keyed("a", "")))
			require.NoError(t, s.Poison.ReplayCorrected(t.Context(), id, []byte(corrected)))
			require.Equal(t, corrected, string(s.next("a").Message.Payload))
			require.Equal(t, "payload of a", string(s.get(id).Message.Payload))
			require.Equal(t, []byte(corrected), s.get(id).Corrected)
		}
	})
}

func TestReplayThatCannotWorkLeavesTheEntryOpen(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		id := s.add(failure(keyed(strings.Repeat("x", 256), "")))
		require.ErrorIs(t, s.Poison.Replay(t.Context(), id), envelope.ErrInvalid)
		require.Equal(t, poison.Open, s.get(id).State)
		require.NoError(t, s.Poison.Discard(t.Context(), id))
	})
}

func TestPoisonHoldsItsKeyUntilResolved(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		replayed, discarded := s.jam("r", false), s.jam("d", false)
		require.True(t, s.get(replayed).HoldsKey)
		s.requireOthersFlow()

		require.NoError(t, s.Poison.Replay(t.Context(), replayed))
		require.False(t, s.get(replayed).HoldsKey)
		s.next("r first").Ack()
		s.next("r second").Ack()

		require.NoError(t, s.Poison.Discard(t.Context(), discarded))
		s.next("d second").Ack()
		require.True(t, s.recorded("d first", tables.Discarded), "a later copy must be dropped too")
		s.Stored().KeysInUse().Await(0)
	})
}

func TestSkippedPoisonFreesItsKeyAndReturnsLast(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		id := s.jam("k", true)
		require.False(t, s.get(id).HoldsKey)
		second := s.next("k second")
		require.NoError(t, s.Poison.Replay(t.Context(), id))
		s.requireOthersFlow()
		second.Ack()
		s.next("k first")
	})
}
