package admin_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// lose has messages sent while the handler is away, and then deletes them from its queue.
func (s *shop) lose(messages ...*message.Message) {
	stop := s.Start(s.Router())
	require.NoError(s.T, s.r.Outbox().Publish(s.topic.Name(), messages...))
	s.awaitSent()
	stop()
	s.Stored().Queued().InQueue(tables.HandlerQueue(s.Config.Service, "books")).NeverClaimed().Delete()
}

func TestReconcileFindsOnlyWhatIsLost(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx, paid := t.Context(), outbox.Tag("PAID")
		options := []router.HandlerOption{router.Ordered(), router.AllowKeyless(), router.Tags("PAID")}
		s.buggy.Store(true)
		stop := s.start(options...)
		s.publish("done", "fine", paid)
		s.publish("dead", "hopeless", paid)
		s.publish("retry", "flaky", paid)
		s.awaitLaterAttempt("retry")
		s.await("each to settle", func(h admin.HandlerStatus) bool { return len(s.booked()) == 1 && h.Poison == 1 && h.Retries == 1 })
		stop()
		var lost []*message.Message
		for range 600 { // more than a page
			lost = append(lost, outbox.NewMessage(nil, outbox.Tag("OTHER")))
		}
		for i := range 3 {
			lost = append(lost, outbox.NewMessage(fmt.Append(nil, i), outbox.ID(fmt.Sprint("lost-", i)), outbox.Key("a"), paid))
		}
		s.lose(lost...)

		gaps := must(s.Reconcile(ctx, admin.Window{}))(t)
		require.Len(t, gaps, 1)
		assert.Equal(t, []string{"lost-0", "lost-1", "lost-2"}, gaps[0].IDs)
		assert.Contains(t, s.awaitState("lost-0", admin.Sent).Handlers[0].Note, "lost")
		assert.Empty(t, must(s.Reconcile(ctx, admin.Window{Until: gaps[0].First.Add(-time.Microsecond)}))(t))
		assert.Empty(t, must(s.Reconcile(ctx, admin.Window{Since: gaps[0].Last.Add(time.Microsecond)}))(t))
		_, err := s.Reconcile(ctx, admin.Window{Handler: "boks"})
		require.ErrorIs(t, err, admin.ErrNotFound)

		assert.Equal(t, admin.Result{Matched: 1}, must(s.Resend(ctx, admin.Window{MessageID: "lost-1"}, admin.Bulk{DryRun: true}))(t))
		assert.Equal(t, admin.Result{Matched: 3, Done: 3}, must(s.Resend(ctx, admin.Window{}, admin.Bulk{}))(t))
		assert.Empty(t, must(s.Reconcile(ctx, admin.Window{}))(t))
		s.buggy.Store(false)
		s.start(options...)
		s.awaitBooked(4)
		assert.Equal(t, []string{"fine", "0", "1", "2"}, s.booked())
		assert.Equal(t, []string{"ops resend 3"}, s.audit())
	})
}

func TestResendAllReachesEverySubscriberOnce(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		stop := s.start()
		s.publish("1", "one")
		s.awaitBooked(1)
		stop()
		s.lose(outbox.NewMessage([]byte("two")))
		s.start()
		for range 2 { // the second finds two copies of each in the history
			assert.Equal(t, admin.Result{Matched: 2, Done: 2}, must(s.ResendAll(t.Context(), admin.Window{}, admin.Bulk{}))(t))
			s.awaitSent()
			s.awaitBooked(2)
		}
		assert.Equal(t, []string{"one", "two"}, s.booked())
	})
}

func TestResendDoesNotOvertakeAnOrderedHandlersBacklog(t *testing.T) {
	t.Parallel()
	// With healing the message waits for its place. Without, it is skipped.
	for off, want := range map[bool][]int{false: {1, 1, 0}, true: {1, 0, 1}} {
		s := shopOn(t, testenv.NewDatabase(t, "sqlite"), "bus")
		s.Config.Healing.Off = off
		s.start(router.Ordered())()
		s.Start(s.Router())
		s.publish("1", "first", outbox.Key("a"))
		s.publish("2", "second", outbox.Key("a"))
		s.awaitSent()
		assert.Equal(t, want, counts(must(s.Resend(t.Context(), admin.Window{MessageID: "2"}, admin.Bulk{}))(t)))
		s.start(router.Ordered())
		s.awaitBooked(2)
		assert.Equal(t, []string{"first", "second"}, s.booked())
	}
}

func TestAServiceResendsOnASchedule(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.start()()
		for i := range 2 {
			s.Config.Reconcile = router.ReconcileConfig{}
			s.lose(outbox.NewMessage(fmt.Append(nil, i)))
			s.Config.Reconcile = router.ReconcileConfig{Every: 50 * time.Millisecond, After: time.Millisecond, Resend: true}
			stop := s.start()
			s.awaitBooked(i + 1)
			stop()
		}
		assert.Equal(t, []string{"schedule resend 1", "schedule resend 1"}, s.audit())
	})
}
