package outbox_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// The first check comes after an hour, far later than the interval times the limit.
//
// Modelled on https://github.com/apache/rocketmq/issues/8311
func TestChecksFollowTheirScheduleThenGiveUp(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const interval = 50 * time.Millisecond
		var asked atomic.Int64
		prepared, err := s.DB.Now(t.Context())
		require.NoError(t, err)
		want := prepare(s, msg("lost"))
		startChecks(s, func(ctx context.Context, p outbox.Prepared, m *message.Message) (outbox.Decision, error) {
			assert.Equal(t, want, p)
			assert.Equal(t, "payload of lost", string(m.Payload))
			switch asked.Add(1) {
			case 1:
				return outbox.Commit, errors.New("gateway down")
			case 2:
				panic("nil gateway")
			case 3:
				<-ctx.Done()
				return outbox.Unknown, ctx.Err()
			}
			return outbox.Unknown, nil
		}, outbox.CheckConfig{Interval: interval, Checks: 4, Timeout: interval})
		s.DB.Advance(time.Hour - 300*time.Millisecond)

		entry := s.OnlyPoison()
		require.Equal(t, poison.Unresolved, entry.Reason)
		require.EqualValues(t, 4, asked.Load())
		earliest := prepared.Add(time.Hour)
		for i, text := range []string{"gateway down", "panic: nil gateway", "context deadline exceeded", "the checker did not know"} {
			require.Equal(t, text, entry.Attempts[i].Error)
			require.False(t, entry.Attempts[i].At.Before(earliest), "check %d was early", i+1)
			earliest = entry.Attempts[i].At.Add(interval)
		}
		require.Contains(t, entry.Attempts[1].Stack, "check_test.go")
		require.Zero(t, s.Stored().Queued().Count())
	})
}

// Modelled on https://github.com/apache/rocketmq/issues/8311
func TestUnresolvedMessageCanBeCommittedRolledBackOrResumed(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx, to := t.Context(), forwarding(s)
		for _, id := range []string{"commit", "roll back", "discard", "resume"} {
			prepare(s, msg(id))
		}
		s.DB.Advance(2 * time.Hour)
		stop := startChecks(s, nil, outbox.CheckConfig{Checks: 1})
		s.Stored().Poison().Await(4)
		stop()
		entry := func(id string) int64 {
			entries, err := s.Poison.List(ctx, poison.Filter{MessageID: id, Error: "topic order.paid has no checker"})
			require.NoError(t, err)
			require.Len(t, entries, 1)
			return entries[0].ID
		}

		require.NoError(t, settle(s, "commit", outbox.Commit))
		require.NoError(t, settle(s, "roll back", outbox.Rollback))
		require.NoError(t, s.Poison.Discard(ctx, entry("discard")))
		require.ErrorIs(t, settle(s, "discard", outbox.Commit), outbox.ErrConflict)
		require.NoError(t, s.Poison.Replay(ctx, entry("resume")))
		require.Equal(t, []string{"commit"}, sentIDs(s, to, 1), "a resumed message waits for its check")

		startChecks(s, always(outbox.Commit), outbox.CheckConfig{})
		require.Equal(t, []string{"commit", "resume"}, sentIDs(s, to, 0))
		require.Zero(t, s.Stored().Poison().Open().Count())
	})
}

func TestDecisionRacesTheLastCheck(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		const n = 15
		to, settled := forwarding(s), make(chan error, n)
		for _, m := range numbered(n) {
			prepare(s, m)
		}
		s.DB.Advance(2 * time.Hour)
		startChecks(s, func(_ context.Context, p outbox.Prepared, _ *message.Message) (outbox.Decision, error) {
			go func() { settled <- settle(s, p.ID, outbox.Commit) }()
			return outbox.Unknown, nil
		}, outbox.CheckConfig{Checks: 1, Concurrency: 3})
		for range n {
			require.NoError(t, testenv.Receive(t, settled))
		}
		require.Len(t, sentIDs(s, to, 0), n)
		require.Zero(t, s.Stored().Poison().Open().Count())
	})
}

func TestCheckerCannotOverturnADecision(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, checked := forwarding(s), make(chan outbox.Decision, 1)
		prepare(s, msg("slow"))
		s.DB.Advance(2 * time.Hour)
		stop := startChecks(s, func(_ context.Context, p outbox.Prepared, _ *message.Message) (outbox.Decision, error) {
			return outbox.Commit, settle(s, p.ID, outbox.Rollback)
		}, outbox.CheckConfig{OnCheck: func(_ string, d outbox.Decision) { checked <- d }})
		require.Equal(t, outbox.Commit, testenv.Receive(t, checked))
		stop()
		require.Empty(t, sentIDs(s, to, 0))
		require.Zero(t, s.Stored().Poison().Count())
	})
}
