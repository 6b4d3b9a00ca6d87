package admin_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// concern returns the one concern of a kind.
func (s *shop) concern(kind string) (found admin.Concern) {
	s.Helper()
	testenv.Eventually(s.T, "the concern "+kind, func() bool {
		for _, found = range s.status().Concerns {
			if found.Kind == kind {
				return true
			}
		}
		return false
	})
	return found
}

func TestRetriesAndPausesAreConcerns(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.buggy.Store(true)
		s.start(router.Ordered())
		s.publish("first", "flaky", outbox.Key("a"))
		s.publish("second", "fine", outbox.Key("a"))
		s.awaitLaterAttempt("first")
		s.await("a blocked message", func(h admin.HandlerStatus) bool { return h.Blocked == 1 && h.Retries == 1 })
		assert.Equal(t, admin.Concern{
			Kind: "retrying", Handler: "books", Subject: "books", Detail: "the ledger is busy",
			Text: "has 1 failed message to try again, and 1 key on hold with 1 waiting behind",
		}, s.concern("retrying"))

		queue := must(s.Waiting(t.Context(), admin.WaitingFilter{Handler: "books"}))(t).Items
		require.Equal(t, []string{"first", "second"}, ids(queue))
		assert.Equal(t, []string{"the ledger is busy", "", "first"}, []string{queue[0].LastError, queue[0].BlockedBy, queue[1].BlockedBy})
		assert.Equal(t, []string{"first"}, ids(must(s.Waiting(t.Context(), admin.WaitingFilter{Handler: "books", Troubled: true}))(t).Items))

		require.NoError(t, s.As("night shift").Pause(t.Context(), "books"))
		require.NoError(t, s.As("day shift").Pause(t.Context(), "books"))
		since := s.status().Handlers[0].Pause.Since
		assert.WithinDuration(t, must(s.Now(t.Context()))(t), since, time.Minute)
		assert.Contains(t, s.concern("paused").Text, "by night shift since "+since.UTC().Format(time.DateTime))
	})
}

func TestAHandlerThatGetsNothingFromItsBrokerIsAConcern(t *testing.T) {
	t.Parallel()
	s := shopOn(t, testenv.NewDatabase(t, "sqlite"), "bus")
	stop := s.start()
	s.publish("1", "fine")
	s.await("its ack", func(h admin.HandlerStatus) bool { return len(s.booked()) == 1 && waiting(h) == 0 })
	stop()
	// This instance says that it runs the handler, and takes nothing.
	r := s.Router()
	s.Start(r)
	s.Admin = r.Admin()
	defer instance.Of(r.Store()).Join(s.Service(), tables.HandlerQueue(s.Service(), "books"))()
	s.publish("2", "fine")
	s.awaitSent()

	s.Stored().Recorded().RecordIn(time.Hour)
	assert.Empty(t, s.status().Concerns, "it has lately handled as many as wait")
	s.Stored().Recorded().RecordIn(-time.Hour)
	s.requireConcern("broker_backlog", "^books has 1 message in the broker, and has handled 0 in the last 30s$")
	s.Stored().TurnInboxOff()
	s.requireConcern("broker_backlog", "its pace is not known")
	require.NoError(t, s.Pause(t.Context(), "books"))
	s.requireConcern("paused", "^books is paused")
}

func TestStatusShowsTheRateLimitAndTheBreaker(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.Config.Handlers = map[string]router.HandlerConfig{"books": {Rate: 20, Breaker: router.BreakerConfig{Failures: 1, Probe: time.Hour}}}
		s.buggy.Store(true)
		stop := s.start()
		s.publish("1", "flaky")
		h := s.await("an open breaker", func(h admin.HandlerStatus) bool { return h.Breaker != nil })
		assert.Equal(t, []any{"20/s", 1}, []any{h.RateLimit, h.BreakerFailures})
		assert.Greater(t, h.Breaker.NextProbe.Sub(h.Breaker.Since), 30*time.Minute)
		assert.True(t, s.concern("breaker").Serious)
		stop()

		s.Config.Handlers = nil
		s.start()
		h = s.status().Handlers[0]
		assert.Equal(t, []any{"", 0, true}, []any{h.RateLimit, h.BreakerFailures, h.Breaker == nil})
	})
}

func TestAHandlerOnAStockRouterIsShownAndCanBePaused(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		start := func() (*gochannel.GoChannel, *middleware.Queue, <-chan *message.Message) {
			broker := gochannel.NewGoChannel(gochannel.Config{}, watermill.NopLogger{})
			q := must(middleware.NewQueue(s.r.Store(), broker, middleware.QueueConfig{Service: s.Config.Service, Handler: "books", Topic: "paid"}))(t)
			t.Cleanup(func() { _ = q.Close() })
			return broker, q, must(q.Subscribe(ctx, "paid"))(t)
		}
		_, q, _ := start()
		h := s.status().Handlers[0]
		assert.Equal(t, []any{"books", "paid", true, "stock"}, []any{h.Handler, h.Topic, h.Subscribed, h.Transport})
		require.NoError(t, q.Close())
		_, err := s.SetOrdered(ctx, "books", true)
		require.ErrorIs(t, err, admin.ErrRefused)

		require.NoError(t, s.Pause(ctx, "books"))
		broker, q, messages := start()
		require.NoError(t, broker.Publish("paid", message.NewMessage("1", nil)))
		assert.True(t, s.await("a backlog", func(h admin.HandlerStatus) bool { return h.Backlog == 1 }).Paused)
		require.NoError(t, s.Resume(ctx, "books"))
		testenv.Receive(t, messages).Ack()
		s.await("no backlog", func(h admin.HandlerStatus) bool { return h.Backlog == 0 })

		require.NoError(t, q.Close())
		must(s.RemoveSubscription(ctx, "books"))(t)
		assert.Empty(t, s.status().Handlers)
	})
}

func TestWhatIsAlreadyDoneIsNoChange(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		s.publish("timer", "fine", outbox.After(time.Hour))
		for _, id := range []string{"yes", "no", "unsure"} {
			must(s.topic.Prepare(ctx, s.r, nil, outbox.ID(id)))(t)
		}
		for _, do := range []func(*admin.Admin) error{
			func(a *admin.Admin) error { return a.Settle(ctx, "", "yes", outbox.Commit) },
			func(a *admin.Admin) error { return a.Settle(ctx, "", "no", outbox.Rollback) },
			func(a *admin.Admin) error { return a.Settle(ctx, "", "unsure", outbox.Unknown) },
			func(a *admin.Admin) error { return a.Cancel(ctx, "", "timer") },
			func(a *admin.Admin) error { return a.PauseForwarding(ctx) },
		} {
			assert.True(t, must(s.Changed(do))(t))
			assert.False(t, must(s.Changed(do))(t))
		}
		assert.Equal(t, []string{"ops commit 1", "ops rollback 1", "ops resume_checks 1", "ops cancel 1", "ops pause 0"}, s.audit())
		require.ErrorContains(t, s.Settle(ctx, "", "no", outbox.Commit), "already rolled back")
		require.ErrorContains(t, s.Settle(ctx, "", "no", outbox.Unknown), "already rolled back")

		cancel := must(s.Audit(ctx, 0, 0))(t)[1]
		assert.Equal(t, []string{"cancelled", "timer"}, []string{cancel.Words(), cancel.MessageID})
	})
}
