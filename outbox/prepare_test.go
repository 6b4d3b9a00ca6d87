package outbox_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/outbox"
)

func prepare(s *shop, m *message.Message) outbox.Prepared {
	s.T.Helper()
	p, err := s.Outbox.Prepare(s.T.Context(), topic, m)
	require.NoError(s.T, err)
	return p
}

func settle(s *shop, id string, decision outbox.Decision) error {
	return s.Outbox.Settle(s.T.Context(), topic, id, decision)
}

func startChecks(s *shop, checker outbox.Checker, cfg outbox.CheckConfig) (stop func()) {
	cfg.Checkers, cfg.Lease = map[string]outbox.Checker{topic: checker}, noExpiry
	return s.Go(func(ctx context.Context) error { return s.Outbox.Check(ctx, cfg) })
}

func always(decision outbox.Decision) outbox.Checker {
	return func(context.Context, outbox.Prepared, *message.Message) (outbox.Decision, error) {
		return decision, nil
	}
}

func TestFirstDecisionIsFinal(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, key := forwarding(s), outbox.Key("k")
		prepare(s, msg("yes", key))
		prepare(s, msg("no", key))
		require.NoError(t, settle(s, "yes", outbox.Unknown))
		publish(s, msg("ordinary", key))
		require.Equal(t, []string{"ordinary"}, sentIDs(s, to, 2), "prepared messages are unseen and block nothing")

		for range 2 {
			require.NoError(t, settle(s, "yes", outbox.Commit))
			require.NoError(t, settle(s, "no", outbox.Rollback))
			require.ErrorIs(t, settle(s, "yes", outbox.Rollback), outbox.ErrConflict)
			require.ErrorIs(t, settle(s, "no", outbox.Commit), outbox.ErrConflict)
		}
		require.ErrorIs(t, settle(s, "YES", outbox.Commit), outbox.ErrNotPrepared)
		_, err := s.Outbox.Prepare(t.Context(), topic, msg("no"))
		require.ErrorIs(t, err, outbox.ErrConflict)
		require.Equal(t, []string{"ordinary", "yes"}, sentIDs(s, to, 0))
		require.NotEmpty(t, to.messages()[1].Metadata[envelope.Unordered])
	})
}

// Modelled on https://github.com/apache/rocketmq/issues/5574
func TestCommitsAndTheCheckRace(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		var ids []string
		for _, m := range numbered(15) {
			ids = append(ids, prepare(s, m).ID)
		}
		s.DB.Advance(2 * time.Hour)
		var racing sync.WaitGroup
		stop := startChecks(s, func(_ context.Context, p outbox.Prepared, _ *message.Message) (outbox.Decision, error) {
			for range 2 {
				racing.Go(func() { assert.NoError(t, settle(s, p.ID, outbox.Commit)) })
			}
			return outbox.Commit, nil
		}, outbox.CheckConfig{Concurrency: 3})
		s.Stored().Queued().Await(0)
		stop()
		racing.Wait()

		require.ElementsMatch(t, ids, sentIDs(s, to, 0))
		require.ErrorIs(t, settle(s, ids[0], outbox.Rollback), outbox.ErrConflict)
	})
}

func TestDelayOfAPreparedMessageCountsFromItsCommit(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		prepare(s, msg("later", outbox.After(time.Hour)))
		s.DB.Advance(2 * time.Hour)
		require.NoError(t, settle(s, "later", outbox.Commit))
		publish(s, msg("now"))
		require.Equal(t, []string{"now"}, sentIDs(s, to, 1))
		s.DB.Advance(time.Hour + time.Second)
		require.Equal(t, []string{"now", "later"}, sentIDs(s, to, 0))
	})
}

func TestWhatPrepareTakesCanBeSent(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		for size := envelope.MaxMetadata; ; size-- {
			_, err := s.Outbox.Prepare(t.Context(), topic, msg("full", outbox.Metadata("k", strings.Repeat("x", size))))
			if !errors.Is(err, outbox.ErrInvalid) {
				break
			}
		}
		require.NoError(t, settle(s, "full", outbox.Commit))
		require.Len(t, sentIDs(s, to, 0), 1)
		require.NoError(t, envelope.Check(to.messages()[0], 100))
	})
}

func TestPrepareAndRun(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, errGateway := forwarding(s), errors.New("gateway timeout")
		run := func(id string, decision outbox.Decision, failure error) error {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			return s.Outbox.PrepareAndRun(ctx, topic, msg(id), func(_ context.Context, p outbox.Prepared) (outbox.Decision, error) {
				hangUp() // the decision is stored all the same
				if id == "overtaken" {
					require.NoError(t, settle(s, p.ID, outbox.Rollback))
				}
				return decision, failure
			})
		}
		require.NoError(t, run("paid", outbox.Commit, nil))
		require.ErrorIs(t, run("declined", outbox.Rollback, errGateway), errGateway)
		require.ErrorIs(t, run("lost", outbox.Unknown, errGateway), errGateway)
		require.ErrorIs(t, run("overtaken", outbox.Commit, nil), outbox.ErrConflict)
		require.ErrorIs(t, s.Outbox.PrepareAndRun(t.Context(), topic, msg("paid"), func(context.Context, outbox.Prepared) (outbox.Decision, error) {
			t.Error("the work ran twice")
			return outbox.Unknown, nil
		}), outbox.ErrConflict)
		require.Equal(t, []string{"paid"}, sentIDs(s, to, 1))
		require.Equal(t, 1, s.Stored().Queued().InQueue(tables.PreparedQueue("shop")).WithID("lost").Count())
	})
}
