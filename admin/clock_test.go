package admin_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

// Promise: Data is exact.
func TestAttemptsAndWaitsAreDatedByTheDatabase(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		r := s.Router()
		db := instance.Of(r.Store())
		db.Advance(10 * time.Minute)
		s.topic.HandleExternal(r, "books", func(_ context.Context, payload []byte) error {
			if string(payload) == "wait" {
				return middleware.NotNow(errors.New("closed"), time.Hour)
			}
			return errors.New("the ledger is busy")
		})
		s.Start(r)
		require.NoError(t, r.Outbox().Publish(s.topic.Name(), outbox.NewMessage(nil, outbox.ID("fail")), outbox.NewMessage([]byte("wait"), outbox.ID("wait"))))

		log := s.awaitState("fail", admin.ConsumeFailed)
		assert.WithinDuration(t, log.CommittedAt, log.Handlers[0].Attempts[0].At, 2*time.Minute)
		s.awaitState("wait", admin.Postponed)
		assert.WithinDuration(t, log.CommittedAt, must(tables.Queue.ByMessage(t.Context(), db.Pool(), "wait"))(t)[0].LastWait.At, 2*time.Minute)
	})
}
