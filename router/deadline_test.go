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

func TestALateMessageIsCompensatedAndItsKeyGoesOn(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		s.topic.Handle(r, "ledger", recorder("ledger"), router.Ordered(), router.AllowKeyless(),
			s.topic.Compensate(func(ctx context.Context, tx *sql.Tx, e event, _ poison.Entry) error {
				return record(ctx, tx, "undo", e.N)
			}))
		s.run(r)
		s.publish(r, 1, outbox.Key("k"), outbox.Deadline(time.Now().Add(-time.Minute)))
		s.publish(r, 2, outbox.Key("k"), outbox.DeadlineAfter(time.Hour))
		s.publish(r, 3, outbox.Key("k"), outbox.Deadline(time.Time{}))
		_, err := s.topic.Send(s.Context(), r, event{4}, outbox.DeadlineAfter(-time.Minute))
		require.NoError(s, err)

		s.expect("ledger", 2, 3)
		s.expect("undo", 1, 4)
		for _, entry := range s.awaitPoison(r, poison.Compensated, 2) {
			assert.Equal(s, poison.PastDeadline, entry.Reason)
		}
	})
}

func TestADeadlineThatIsNoTimeIsRefused(t *testing.T) {
	s := onSQLite(t)
	r := s.router()
	s.inTx(func(tx *sql.Tx) error {
		err := s.topic.Publish(t.Context(), r, tx, event{1}, outbox.Metadata("millrace_deadline", "tomorrow"))
		assert.ErrorIs(t, err, outbox.ErrInvalid)
		assert.ErrorContains(t, err, `the deadline "tomorrow" is not a time`)
		return nil
	})
}
