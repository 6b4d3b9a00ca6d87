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

func (s *shop) prepare(m *message.Message) outbox.Prepared {
	s.t.Helper()
	p, err := s.box.Prepare(s.t.Context(), topic, m)
	require.NoError(s.t, err)
	return p
}

func (s *shop) settle(id string, decision outbox.Decision) error {
	return s.box.Settle(s.t.Context(), topic, id, decision)
}

func (s *shop) check(checker outbox.Checker, cfg outbox.CheckConfig) (stop func()) {
	cfg.Checkers, cfg.Lease = map[string]outbox.Checker{topic: checker}, noExpiry
	return s.Go(func(ctx context.Context) error { return s.box.Check(ctx, cfg) })
}

func always(decision outbox.Decision) outbox.Checker {
	return func(context.Context, outbox.Prepared, *message.Message) (outbox.Decision, error) {
		return decision, nil
	}
}

func TestFirstDecisionIsFinal(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, key := s.forwarding(), outbox.Key("k")
		s.prepare(msg("yes", key))
		s.prepare(msg("no", key))
		require.NoError(t, s.settle("yes", outbox.Unknown))
		s.publish(msg("ordinary", key))
		require.Equal(t, []string{"ordinary"}, s.sent(to, 2), "prepared messages are unseen and block nothing")

		for range 2 {
			require.NoError(t, s.settle("yes", outbox.Commit))
			require.NoError(t, s.settle("no", outbox.Rollback))
			require.ErrorIs(t, s.settle("yes", outbox.Rollback), outbox.ErrConflict)
			require.ErrorIs(t, s.settle("no", outbox.Commit), outbox.ErrConflict)
		}
		require.ErrorIs(t, s.settle("YES", outbox.Commit), outbox.ErrNotPrepared)
		_, err := s.box.Prepare(t.Context(), topic, msg("no"))
		require.ErrorIs(t, err, outbox.ErrConflict)
		require.Equal(t, []string{"ordinary", "yes"}, s.sent(to, 0))
		require.NotEmpty(t, to.messages()[1].Metadata[envelope.Unordered])
	})
}

func TestCommitsAndTheCheckRace(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := s.forwarding()
		var ids []string
		for _, m := range numbered(15) {
			ids = append(ids, s.prepare(m).ID)
		}
		s.DB.Advance(2 * time.Hour)
		var racing sync.WaitGroup
		stop := s.check(func(_ context.Context, p outbox.Prepared, _ *message.Message) (outbox.Decision, error) {
			for range 2 {
				racing.Go(func() { assert.NoError(t, s.settle(p.ID, outbox.Commit)) })
			}
			return outbox.Commit, nil
		}, outbox.CheckConfig{Concurrency: 3})
		s.Await(0, "millrace_queue")
		stop()
		racing.Wait()

		require.ElementsMatch(t, ids, s.sent(to, 0))
		require.ErrorIs(t, s.settle(ids[0], outbox.Rollback), outbox.ErrConflict)
	})
}

func TestDelayOfAPreparedMessageCountsFromItsCommit(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := s.forwarding()
		s.prepare(msg("later", outbox.After(time.Hour)))
		s.DB.Advance(2 * time.Hour)
		require.NoError(t, s.settle("later", outbox.Commit))
		s.publish(msg("now"))
		require.Equal(t, []string{"now"}, s.sent(to, 1))
		s.DB.Advance(time.Hour + time.Second)
		require.Equal(t, []string{"now", "later"}, s.sent(to, 0))
	})
}

func TestWhatPrepareTakesCanBeSent(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := s.forwarding()
		for size := envelope.MaxMetadata; ; size-- {
			_, err := s.box.Prepare(t.Context(), topic, msg("full", outbox.Metadata("k", strings.Repeat("x", size))))
			if !errors.Is(err, outbox.ErrInvalid) {
				break
			}
		}
		require.NoError(t, s.settle("full", outbox.Commit))
		require.Len(t, s.sent(to, 0), 1)
		require.NoError(t, envelope.Check(to.messages()[0], 100))
	})
}

func TestPrepareAndRun(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to, errGateway := s.forwarding(), errors.New("gateway timeout")
		run := func(id string, decision outbox.Decision, failure error) error {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			return s.box.PrepareAndRun(ctx, topic, msg(id), func(_ context.Context, p outbox.Prepared) (outbox.Decision, error) {
				hangUp() // the decision is stored all the same
				if id == "overtaken" {
					require.NoError(t, s.settle(p.ID, outbox.Rollback))
				}
				return decision, failure
			})
		}
		require.NoError(t, run("paid", outbox.Commit, nil))
		require.ErrorIs(t, run("declined", outbox.Rollback, errGateway), errGateway)
		require.ErrorIs(t, run("lost", outbox.Unknown, errGateway), errGateway)
		require.ErrorIs(t, run("overtaken", outbox.Commit, nil), outbox.ErrConflict)
		require.ErrorIs(t, s.box.PrepareAndRun(t.Context(), topic, msg("paid"), func(context.Context, outbox.Prepared) (outbox.Decision, error) {
			t.Error("the work ran twice")
			return outbox.Unknown, nil
		}), outbox.ErrConflict)
		require.Equal(t, []string{"paid"}, s.sent(to, 1))
		require.Equal(t, 1, s.Count("millrace_queue WHERE queue = $1 AND msg_id = $2", tables.PreparedQueue("shop"), []byte("lost")))
	})
}
