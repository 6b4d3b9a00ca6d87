//go:build integration

package drain_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestDrainLosesAndDoublesNothing(t *testing.T) {
	eachMove(t, func(t *testing.T, s *move) {
		s.Do("CREATE TABLE effects (id VARCHAR(50) NOT NULL)")
		paid.Handle(s.r, "shipping", func(ctx context.Context, tx *sql.Tx, got []byte) error {
			msg := router.Message(ctx)
			if string(got) != payload || msg.Metadata["tenant"] != "é" {
				t.Errorf("%s arrived as %q with %v", msg.ID, got, msg.Metadata)
			}
			return s.DB.On(tx).Do(ctx, sqldb.Q("INSERT INTO effects (id) VALUES ($1)", msg.ID))
		})
		s.Go(s.r.Run)
		testenv.Receive(t, s.r.Running())

		// The stock forwarder sends offsets 1 and 3, and only then does 2 appear.
		s.publish("sent-1", "late", "sent-3")
		show := s.hide(2)
		stock, err := forwarder.NewForwarder(s.reader, s.r.Outbox(), watermill.NopLogger{}, forwarder.Config{})
		require.NoError(t, err)
		stop := s.Go(stock.Run)
		s.Await(1, "watermill_offsets_"+stockTopic+" WHERE offset_acked = 3")
		stop()
		show()
		s.Await(2, "effects")

		s.publish("before-the-inbox", strings.Repeat("long", 64), "")
		require.NoError(t, s.writer().Publish(stockTopic, message.NewMessage("no-envelope", []byte("[1]")), message.NewMessage("no-topic", []byte("{}"))))
		ids := numbers(3 * batchSize)
		s.publish(ids...)

		interruption := errors.New("interrupted")
		done := func(msg *message.Message) (bool, error) {
			if msg.UUID == ids[len(ids)-1] {
				return false, interruption
			}
			return msg.UUID == "before-the-inbox", nil
		}
		first, err := s.drain(testenv.Patience(t), done)
		require.ErrorIs(t, err, interruption)
		interruption = nil
		second, err := s.drain(testenv.Patience(t), done)
		require.NoError(t, err)

		require.Equal(t, 3+len(ids), first.Moved+second.Moved)
		require.Equal(t, 1, second.Done)
		require.Len(t, second.Bad, 4)
		require.ErrorContains(t, second.Bad[5], "id is 256 bytes")
		require.ErrorContains(t, second.Bad[6], "has no id")
		require.Equal(t, 5, s.Count(table), "what was not moved is still there")
		s.Stored().Queued().Await(0)
		require.Equal(t, 1, s.Count("effects WHERE id = 'late'"))
		require.Equal(t, 3+len(ids), s.Count("effects"))
		require.Equal(t, 3+len(ids), s.Count("(SELECT DISTINCT id FROM effects) AS ids"))
	})
}

func TestDrainKeepsTheOrderOfAKey(t *testing.T) {
	eachMove(t, func(t *testing.T, s *move) {
		ids := numbers(2*batchSize + 1)
		for _, id := range ids {
			s.publish(id)
		}
		s.Pool.SetMaxOpenConns(1)
		ctx := testenv.Patience(t)
		_, err := s.drain(ctx, func(msg *message.Message) (bool, error) {
			outbox.Key("k")(msg)
			return false, s.Pool.PingContext(ctx) // the drain leaves the only connection free
		})
		require.NoError(t, err)
		s.Pool.SetMaxOpenConns(0)

		handled := make(chan string, len(ids))
		paid.HandleExternal(s.r, "shipping", func(ctx context.Context, _ []byte) error {
			handled <- router.Message(ctx).ID
			return nil
		}, router.Ordered())
		s.Go(s.r.Run)
		for _, id := range ids {
			require.Equal(t, id, testenv.Receive(t, handled))
		}
	})
}

func TestDrainFindsARowThatCommitsBehindIt(t *testing.T) {
	eachMove(t, func(t *testing.T, s *move) {
		s.publish("first", "late", "done", "last")
		show := s.hide(2)
		result, err := s.drain(testenv.Patience(t), func(msg *message.Message) (bool, error) {
			if msg.UUID == "last" {
				show()
			}
			return msg.UUID == "done", nil
		})
		require.NoError(t, err)
		require.Equal(t, 3, result.Moved)
		require.Equal(t, 1, result.Done, "two passes met this row")
		require.Equal(t, 3, s.Stored().Queued().Count())
	})
}

func TestDrainDoesNotReportSuccessWhileRowsAreHidden(t *testing.T) {
	s := newMove(t, "postgres")
	older := s.Begin()
	_, err := older.ExecContext(t.Context(), "SELECT pg_current_xact_id()")
	require.NoError(t, err)
	s.publish("hidden")

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := s.drain(ctx, never)
		ended <- err
	}()
	testenv.Eventually(t, "a second pass", func() bool { return s.Count("watermill_offsets_"+stockTopic) > 1 })
	cancel()
	require.Error(t, testenv.Receive(t, ended))

	require.NoError(t, older.Rollback())
	result, err := s.drain(testenv.Patience(t), never)
	require.NoError(t, err)
	require.Equal(t, 1, result.Moved)
}

func TestTwoDrainsMoveARowOnce(t *testing.T) {
	eachMove(t, func(t *testing.T, s *move) {
		s.publish("contested")
		_, err := s.drain(testenv.Patience(t), func(*message.Message) (bool, error) {
			_, err := s.drain(testenv.Patience(t), never)
			return false, err
		})
		require.ErrorContains(t, err, "only one drain at a time")
		require.Equal(t, 1, s.Stored().Queued().Count())
	})
}
