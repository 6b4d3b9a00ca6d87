package poison_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

type undo = func(context.Context, *sql.Tx, *poison.Detail) error

// refundThen returns an undo that writes a refund and then does as end says.
func (s *handler) refundThen(end func(*sql.Tx) error) undo {
	s.Do("CREATE TABLE IF NOT EXISTS refunds (id VARCHAR(50))")
	return func(ctx context.Context, tx *sql.Tx, d *poison.Detail) error {
		if err := s.DB.On(tx).Do(ctx, sqldb.Q("INSERT INTO refunds VALUES ($1)", d.Message.UUID)); err != nil {
			return err
		}
		return end(tx)
	}
}

func succeed(*sql.Tx) error { return nil }

func TestCompensationTakesEffectOnce(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		// An undo that commits by itself breaks the rules, but what it committed must be whole.
		for key, end := range map[string]func(*sql.Tx) error{"proper": succeed, "commits": (*sql.Tx).Commit} {
			id, refund := s.jam(key, false), s.refundThen(end)
			var instances sync.WaitGroup
			for range 3 {
				instances.Go(func() { assert.NoError(t, s.Poison.Compensate(t.Context(), id, refund)) })
			}
			instances.Wait()

			require.Equal(t, 1, s.Count("refunds WHERE id = $1", key+" first"))
			require.Equal(t, poison.Compensated, s.get(id).State)
			require.Equal(t, "out of stock", s.get(id).Error)
			require.True(t, s.recorded(key+" first", tables.Compensated))
			require.ErrorIs(t, s.Poison.Replay(t.Context(), id), poison.ErrResolved)
			s.next(key + " second").Ack()
		}
	})
}

func TestFailedCompensationKeepsBothErrors(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		for text, end := range map[string]func(*sql.Tx) error{
			"bank closed":                          func(*sql.Tx) error { return errors.New("bank closed") },
			"panic: no bank":                       func(*sql.Tx) error { panic("no bank") },
			"the handler committed or rolled back": (*sql.Tx).Rollback,
		} {
			id := s.jam(text, false)
			require.NoError(t, s.Poison.Compensate(t.Context(), id, s.refundThen(end)))
			entry := s.get(id)
			require.Equal(t, poison.Open, entry.State)
			require.True(t, entry.HoldsKey)
			require.Contains(t, entry.Error, "out of stock\ncompensation failed: "+text)
		}
		require.Zero(t, s.Count("refunds"))
		require.Zero(t, s.Stored().Recorded().Count())
		s.requireOthersFlow()
	})
}

func TestNoCompensationForWhatTookEffectOrWasResolved(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		ctx, refund := t.Context(), s.refundThen(succeed)
		handled := s.jam("k", false)
		_, err := tables.Inbox.Insert(ctx, s.DB.Pool(), tables.Record{Outcome: tables.Handled, InboxKey: tables.InboxKey{Service: "shop", Handler: "stock", Topic: topic, ID: "k first"}})
		require.NoError(t, err)
		require.NoError(t, s.Poison.Compensate(ctx, handled, refund))
		require.Equal(t, poison.Discarded, s.get(handled).State)
		s.next("k second")

		replayed := s.add(failure(keyed("a", "")))
		require.NoError(t, s.Poison.Replay(ctx, replayed))
		require.NoError(t, s.Poison.Compensate(ctx, replayed, refund))
		require.Zero(t, s.Count("refunds"))
	})
}
