package admin_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestStatusSaysWhatWaitsAndWhy(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.buggy.Store(true)
		stop := s.start(router.Ordered())
		s.publish("dead", "order 1", outbox.Key("a"))
		s.publish("behind", "fine", outbox.Key("a"))
		s.awaitPoison(1)
		s.publish("retry", "flaky", outbox.Key("b"))
		s.publish("later", "fine", outbox.After(time.Hour))
		must(s.topic.Prepare(t.Context(), s.r, []byte("fine")))(t)
		require.NoError(t, s.r.Outbox().Publish("nobody", outbox.NewMessage(nil)))
		s.awaitLaterAttempt("retry")
		s.await("a retry and a blocked message", func(h admin.HandlerStatus) bool { return h.Retries == 1 && h.Blocked == 1 })
		testenv.Eventually(t, "an unroutable message", func() bool { return s.status().Outbox.Unroutable == 1 })
		stop()
		s.publish("unsent", "fine")
		instance.Of(s.r.Store()).Advance(time.Minute)

		status := s.status()
		h := status.Handlers[0]
		assert.Equal(t, []any{"books", s.topic.Name(), true, true, "sql"}, []any{h.Handler, h.Topic, h.Subscribed, h.Ordered, h.Transport})
		assert.Equal(t, []int64{1, 1, 1, 2, 1}, []int64{h.Backlog, h.Blocked, h.Retries, h.HeldKeys, h.Poison})
		assert.Equal(t, "the ledger is busy", h.LastError)
		assert.Nil(t, h.Broker)
		require.Len(t, status.Topics, 2)
		nobody, paid := status.Topics[0], status.Topics[1]
		assert.EqualValues(t, 1, nobody.Unroutable)
		assert.Contains(t, nobody.LastError, "no subscription")
		assert.Equal(t, []int64{1, 1, 1, 0}, []int64{paid.Backlog, paid.Scheduled, paid.Prepared, paid.Unroutable})
		assert.GreaterOrEqual(t, paid.OldestSeconds, 60.0)
		assert.False(t, status.Partial)

		var sum admin.Interval
		for _, i := range must(s.Throughput(t.Context(), 10*time.Second, 150))(t) {
			sum.Sent, sum.Consumed, sum.Poisoned = sum.Sent+i.Sent, sum.Consumed+i.Consumed, sum.Poisoned+i.Poisoned
		}
		assert.Equal(t, admin.Interval{Sent: 3, Poisoned: 1}, sum)
	})
}

func TestStatusCountsAQueueTooLongToRead(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		messages := make([]*message.Message, 700)
		for i := range messages {
			messages[i] = outbox.NewMessage(nil, outbox.After(time.Hour))
		}
		require.NoError(t, s.r.Outbox().Publish("timer", messages...))
		for range 4 {
			s.Stored().Queued().Double()
		}
		status := s.status()
		assert.True(t, status.Partial)
		assert.Equal(t, []int64{10_000, 1_200}, []int64{status.Outbox.Scheduled, status.Outbox.Unread})
		assert.EqualValues(t, 10_000, status.Topics[0].Scheduled)
	})
}

func TestPauseHoldsMessagesUntilResume(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.start()()
		require.ErrorIs(t, s.Pause(ctx, "boks"), admin.ErrNotFound)
		require.NoError(t, s.Pause(ctx, "books"))
		require.NoError(t, s.Pause(ctx, "books"))
		s.start()
		s.publish("1", "fine")
		s.awaitSent()
		assert.True(t, s.await("a backlog", func(h admin.HandlerStatus) bool { return h.Backlog == 1 }).Paused)
		assert.Empty(t, s.booked())
		require.NoError(t, s.Resume(ctx, "books"))
		s.awaitBooked(1)

		require.NoError(t, s.PauseForwarding(ctx))
		assert.True(t, s.status().ForwardingPaused)
		require.NoError(t, s.As("night shift").ResumeForwarding(ctx))
		assert.False(t, s.status().ForwardingPaused)
		assert.Equal(t, []string{"ops pause 0", "ops resume 0", "ops pause 0", "night shift resume 0"}, s.audit())

		newest := must(s.Audit(ctx, 0, 1))(t)[0]
		assert.Len(t, must(s.Audit(ctx, newest.ID, 0))(t), 3)
	})
}
