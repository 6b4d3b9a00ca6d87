package router_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// Promise: Deadlines.
func TestALateMessageIsCompensatedAndItsKeyGoesOn(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), router.AllowKeyless(),
			s.Topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return record(ctx, tx, "undo", e.N)
			}))
		s.Start(r)
		s.Publish(r, 1, outbox.Key("k"), outbox.Deadline(time.Now().Add(-time.Minute)))
		s.Publish(r, 2, outbox.Key("k"), outbox.DeadlineAfter(time.Hour))
		s.Publish(r, 3, outbox.Key("k"), outbox.Deadline(time.Time{}))
		_, err := s.Topic.Send(s.Context(), r, event{N: 4}, outbox.DeadlineAfter(-time.Minute))
		require.NoError(s, err)

		s.Expect("ledger", 2, 3)
		s.Expect("undo", 1, 4)
		for _, entry := range s.AwaitPoison(r, poison.Compensated, 2) {
			assert.Equal(s, poison.PastDeadline, entry.Reason)
		}
	})
}

func TestADeadlineThatIsNoTimeIsRefused(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	s.InTx(func(tx *sql.Tx) error {
		err := s.Topic.Publish(t.Context(), r, tx, event{N: 1}, outbox.Metadata("millrace_deadline", "tomorrow"))
		assert.ErrorIs(t, err, outbox.ErrInvalid)
		assert.ErrorContains(t, err, `the deadline "tomorrow" is not a time`)
		return nil
	})
}
