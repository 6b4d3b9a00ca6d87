package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func ids(waiting []admin.Waiting) (ids []string) {
	for _, w := range waiting {
		ids = append(ids, w.ID)
	}
	return ids
}

func TestCancelScheduled(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.publish("late", "fine", outbox.After(2*time.Hour))
		s.publish("soon", "fine", outbox.After(time.Hour))
		s.publish("now", "fine", outbox.Key("a"))
		require.NoError(t, s.r.Outbox().Publish("other", outbox.NewMessage(nil, outbox.ID("late"), outbox.After(3*time.Hour))))
		assert.Equal(t, []string{"soon", "late", "late"}, ids(must(s.Waiting(ctx, admin.WaitingFilter{State: admin.Scheduled}))(t).Items))

		require.ErrorIs(t, s.Cancel(ctx, "", "now"), admin.ErrRefused)
		require.ErrorIs(t, s.Cancel(ctx, "", "never"), admin.ErrNotFound)
		require.ErrorIs(t, s.Cancel(ctx, "other", "soon"), admin.ErrNotFound)
		require.ErrorContains(t, s.Cancel(ctx, "", "late"), "name the topic")
		require.NoError(t, s.Cancel(ctx, "", "soon"))
		assert.Equal(t, []string{"late"}, ids(must(s.Waiting(ctx, admin.WaitingFilter{State: admin.Scheduled, Topic: s.topic.Name()}))(t).Items))
		s.awaitState("soon", admin.Cancelled)
		assert.Equal(t, []string{"ops cancel 1"}, s.audit())
	})
}

func TestSettlePrepared(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.Config.Prepared = router.PreparedConfig{FirstCheck: time.Millisecond, Checks: 1}
		for _, id := range []string{"yes", "no", "again"} {
			must(s.topic.Prepare(ctx, s.Router(), []byte(id), outbox.ID(id)))(t)
		}
		assert.Equal(t, []string{"yes", "no", "again"}, ids(must(s.Waiting(ctx, admin.WaitingFilter{State: admin.Prepared}))(t).Items))
		stop := s.start() // with no checker
		testenv.Eventually(t, "three unresolved", func() bool { return s.status().Outbox.Unresolved == 3 })
		assert.Len(t, must(s.Waiting(ctx, admin.WaitingFilter{State: admin.Prepared}))(t).Items, 3)
		s.awaitState("yes", admin.Dead)

		require.NoError(t, s.Settle(ctx, "", "yes", outbox.Commit))
		require.NoError(t, s.Settle(ctx, "", "no", outbox.Rollback))
		require.ErrorIs(t, s.Settle(ctx, "", "no", outbox.Commit), admin.ErrRefused)
		s.awaitState("yes", admin.Consumed)
		s.awaitState("no", admin.RolledBack)
		stop()
		require.NoError(t, s.Settle(ctx, "", "again", outbox.Unknown))
		s.awaitState("again", admin.Prepared)
		assert.Equal(t, []string{"yes"}, s.booked())
		assert.Equal(t, []string{"ops commit 1", "ops rollback 1", "ops resume_checks 1"}, s.audit())
	})
}
