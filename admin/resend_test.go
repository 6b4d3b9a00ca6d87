package admin_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

const day = 24 * time.Hour

func (s *shop) clean(service string, keep store.Retention) {
	require.NoError(s.T, s.r.Store().Clean(s.Context(), service, keep))
}

// deliver publishes a message and has the handler take it, or drop it as a duplicate.
func (s *shop) deliver(id string) {
	defer s.start()()
	s.publish(id, id)
	s.awaitSent()
	s.awaitBooked(1)
}

func (s *shop) hasRecord(id string) bool {
	key := tables.InboxKey{Service: s.Config.Service, Handler: "books", Topic: s.topic.Name(), ID: id}
	return must(tables.Inbox.Has(s.Context(), instance.Of(s.r.Store()).Pool(), key))(s.T)
}

// counts returns how many messages were matched, done and skipped.
func counts(r admin.Result) []int { return []int{r.Matched, r.Done, r.Skipped} }

// Promise: One effect per handler.
func TestARepublishedIDIsNotResent(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.deliver("PAY:1")
		s.Stored().Age(28 * day)
		s.deliver("PAY:1")
		s.Stored().Age(3 * day)
		s.clean(s.Config.Service, store.Retention{})
		assert.Equal(t, admin.Result{}, must(s.Resend(t.Context(), admin.Window{}, admin.Bulk{}))(t))

		// The copy waits in the outbox until the history has expired.
		assert.Equal(t, []int{1, 1, 0}, counts(must(s.ResendAll(t.Context(), admin.Window{}, admin.Bulk{}))(t)))
		s.Stored().Age(8 * day)
		s.clean(s.Config.Service, store.Retention{})
		s.deliver("PAY:2")
		assert.Equal(t, []string{"PAY:1", "PAY:2"}, s.booked())

		s.Stored().Age(8 * day)
		s.clean(s.Config.Service, store.Retention{})
		assert.False(t, s.hasRecord("PAY:1"), "nothing needs it any more")
	})
}

// Promise: One effect per handler.
func TestASubscriberWithAShorterInboxIsNotResentTo(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		publisher := must(admin.New(t.Context(), s.r.Store(), admin.Config{Service: "till"}))(t)
		cfg := s.Config
		cfg.Service = "till"
		till := must(router.New(t.Context(), cfg, s.DB, router.WithLogger(testenv.Logger(t))))(t)
		stopHandler, stopTill := s.start(), s.Start(till)
		require.NoError(t, till.Outbox().Publish(s.topic.Name(), outbox.NewMessage([]byte("one"), outbox.ID("PAY:1"))))
		s.awaitState("PAY:1", admin.Consumed)
		testenv.Eventually(t, "the history", func() bool { return must(publisher.Status(t.Context()))(t).Outbox.Backlog == 0 })
		s.awaitBooked(1)
		stopHandler()
		stopTill()

		short := store.Retention{Inbox: 2 * time.Hour, History: time.Hour}
		s.Stored().Age(day)
		s.clean(s.Config.Service, short)
		assert.Equal(t, admin.Result{}, must(publisher.Resend(t.Context(), admin.Window{}, admin.Bulk{}))(t))

		s.Stored().Age(7 * day)
		s.clean("till", store.Retention{})
		s.clean(s.Config.Service, short)
		assert.False(t, s.hasRecord("PAY:1"))
	})
}

func TestResendAllSparesAHandlerWithoutAnInbox(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		noInbox := router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil })
		s.start(noInbox, router.Tags("PAID"))()
		s.lose(outbox.NewMessage(nil, outbox.ID("taken"), outbox.Tag("PAID")), outbox.NewMessage(nil, outbox.Tag("OTHER")))
		result := must(s.ResendAll(t.Context(), admin.Window{}, admin.Bulk{}))(t)
		require.Equal(t, []int{2, 1, 1}, counts(result))
		assert.Regexp(t, `"taken".*keeps no inbox`, result.Problems[0])

		s.start(router.Tags("PAID"))()
		result = must(s.ResendAll(t.Context(), admin.Window{MessageID: "taken"}, admin.Bulk{}))(t)
		require.Equal(t, []int{1, 0, 1}, counts(result))
		assert.Contains(t, result.Problems[0], "before the handler's inbox began")
		assert.Equal(t, []int{2, 2, 0}, counts(must(s.ResendAll(t.Context(), admin.Window{AllowDuplicates: true}, admin.Bulk{}))(t)))
	})
}

// uncounted hides a backend's [backends.Manager].
type uncounted struct{ backends.Backend }

// Promise: Order per key, on request.
func TestResendDoesNotOvertakeOnABackendPassedInCode(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.Config.Healing.Off = true // so the messages have no numbers
		bus := teststore.Open(t, testenv.NewDatabase(t, s.Config.Database.Driver), 0)
		backend := func() backends.Backend { return must(sqlbackend.New(t.Context(), bus.Store, sqlbackend.Config{}))(t) }
		start := func() (stop func()) {
			r := s.Router(router.WithBackend(backend()))
			s.topic.HandleExternal(r, "books", s.book, router.Ordered())
			return s.Start(r)
		}
		counting, blind := s.Router(router.WithBackend(backend())).Admin(), s.Router(router.WithBackend(uncounted{backend()})).Admin()
		start()()
		s.Start(s.Router(router.WithBackend(backend())))
		s.publish("1", "first", outbox.Key("a"))
		s.publish("2", "second", outbox.Key("a"))
		s.awaitSent()
		for _, a := range []*admin.Admin{counting, blind, s.Admin} {
			require.Equal(t, []int{1, 0, 1}, counts(must(a.Resend(t.Context(), admin.Window{MessageID: "2"}, admin.Bulk{}))(t)))
		}

		bus.Stored().Queued().Delete()
		assert.Contains(t, must(blind.Resend(t.Context(), admin.Window{}, admin.Bulk{}))(t).Problems[0], "--allow-reordering")
		assert.Equal(t, []int{1, 1, 0}, counts(must(blind.Resend(t.Context(), admin.Window{MessageID: "1", AllowReordering: true}, admin.Bulk{}))(t)))
		assert.Equal(t, []int{1, 1, 0}, counts(must(counting.Resend(t.Context(), admin.Window{}, admin.Bulk{}))(t)))
		start()
		s.awaitBooked(2)
		assert.Equal(t, []string{"first", "second"}, s.booked())
	})
}
