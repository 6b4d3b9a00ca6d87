package router_test

import (
	"bytes"
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func setBackfill(s *shop, handler string) {
	s.Config.Handlers = map[string]router.HandlerConfig{handler: {Backfill: 24 * time.Hour}}
}

func awaitHistory(s *shop, n int) {
	s.Helper()
	s.Stored().Sent().Await(n)
}

// newTill starts another service in the shop's database, which only publishes.
func newTill(s *shop, opts ...router.Option) *router.Router {
	other := *s
	other.Config.Service = testenv.Name(s, "till")
	r := other.Router(opts...)
	s.Start(r)
	return r
}

// sendRange publishes from to to-1 in one transaction, in five keys. They need no subscriber.
func sendRange(s *shop, r *router.Router, from, to int) {
	s.Helper()
	var messages []*message.Message
	for n := from; n < to; n++ {
		msg, err := s.Topic.Message(event{N: n}, append(inKeys(5)(n), outbox.Optional())...)
		require.NoError(s, err)
		messages = append(messages, msg)
	}
	s.InOwnTx(func(tx outbox.Tx) error { return r.Outbox().Add(s.Context(), tx, s.Topic.Name(), messages...) })
}

func startAudit(s *shop, got *arrivals, opts ...router.Option) (*router.Router, func()) {
	r := s.Router(opts...)
	s.Topic.HandleExternal(r, "audit", got.add, router.Ordered())
	return r, s.Start(r)
}

// Promise: Backfill.
func TestABackfillComesFirstAndLeavesNoGap(t *testing.T) {
	everywhere(t, func(s *shop) {
		till := newTill(s)
		sendRange(s, till, 0, 150)
		awaitHistory(s, 150)

		setBackfill(s, "audit")
		var got arrivals
		var starting sync.WaitGroup
		for range 2 {
			starting.Go(func() { startAudit(s, &got) })
		}
		for n := 150; n < 250; n += 5 {
			sendRange(s, till, n, n+5)
		}
		starting.Wait()
		got.expect(s, 250)
	})
}

func TestABackfillKeepsTheOrderOfAKeyWithSeveralTenants(t *testing.T) {
	everywhere(t, func(s *shop) {
		till := newTill(s)
		publish := func(from, to int) {
			for n := from; n < to; n++ {
				s.Publish(till, n, append(inKeys(5)(n), outbox.Optional(), outbox.Tenant([]string{"acme", "bob", ""}[n%3]))...)
			}
		}
		publish(0, 40)
		awaitHistory(s, 40)
		setBackfill(s, "audit")
		var got arrivals
		startAudit(s, &got)
		publish(40, 60)
		got.expect(s, 60)
	})
}

// Promise: Backfill.
func TestABackfillHappensOnlyAtTheFirstRegistration(t *testing.T) {
	s := onSQLite(t)
	till := newTill(s)
	sendRange(s, till, 0, 3)
	awaitHistory(s, 3)
	var got arrivals
	run := func(want int) (log string) {
		var text bytes.Buffer
		_, stop := startAudit(s, &got, router.WithLogger(slog.New(slog.NewTextHandler(&text, nil))))
		sendRange(s, till, 10+want, 11+want)
		got.expect(s, want)
		s.Stored().Queued().Await(0)
		stop()
		return text.String()
	}
	run(1)
	run(2)
	setBackfill(s, "audit")
	refused := s.Router()
	s.Topic.Handle(refused, "audit", recorder("audit"), router.Ordered())
	require.ErrorContains(t, refused.Run(testenv.Patience(t)), "remove handlers.audit.backfill, or stop the handler everywhere")

	operator := s.Router().Admin()
	tillsOperator := till.Admin()
	result, err := tillsOperator.Resend(t.Context(), admin.Window{Handler: "audit"}, admin.Bulk{})
	require.NoError(t, err)
	assert.Regexp(t, "sent before .*subscription remove audit.*handlers.audit.backfill", result.Note)
	result, err = tillsOperator.Resend(t.Context(), admin.Window{Handler: "audit", Since: s.Stored().LastSent()}, admin.Bulk{})
	require.NoError(t, err)
	assert.Contains(t, result.Note, "misses nothing")
	result, err = operator.Resend(t.Context(), admin.Window{Handler: "audit"}, admin.Bulk{})
	require.NoError(t, err)
	assert.Contains(t, result.Note, "If another service publishes it")

	// The way out that the error and the note give. The inbox drops the two messages that the handler has had.
	_, err = operator.RemoveSubscription(t.Context(), "audit")
	require.NoError(t, err)
	got = arrivals{}
	assert.Contains(t, run(4), "the backfill is done")

	s.Stored().Recorded().Delete() // it would hide a second backfill
	assert.NotContains(t, run(5), "backfill")
}

// lateConfirms is a backend whose answers arrive only when late has ended.
type lateConfirms struct {
	backends.Backend
	sent chan<- struct{}
	late context.Context
}

func (b lateConfirms) Send(ctx context.Context, batch []backends.Outgoing) []error {
	answers := b.Backend.Send(ctx, batch)
	select {
	case b.sent <- struct{}{}:
	default:
	}
	<-b.late.Done()
	return answers
}

// Promise: Backfill.
func TestABackfillWaitsForASendThatIsNotInTheHistoryYet(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		s := newShop(t, database, "sql")
		bus := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
		backend := func() backends.Backend {
			b, err := sqlbackend.New(t.Context(), bus.Store, sqlbackend.Config{})
			require.NoError(t, err)
			return b
		}
		late, confirm := context.WithCancel(t.Context())
		defer confirm()
		sent := make(chan struct{}, 1)
		sendRange(s, newTill(s, router.WithBackend(lateConfirms{backend(), sent, late})), 0, 20)
		testenv.Receive(t, sent)

		setBackfill(s, "audit")
		var got arrivals
		r, _ := startAudit(s, &got, router.WithBackend(backend()))
		assert.Never(t, func() bool { return s.Stored().Backfills().Begun().Count() > 0 }, 300*time.Millisecond, 20*time.Millisecond)
		status, err := r.Admin().Status(t.Context())
		require.NoError(t, err)
		require.NotEmpty(t, status.Concerns)
		assert.Contains(t, status.Concerns[0].Text, "its backfill waits")
		confirm()
		got.expect(s, 20)
	})
}

// relay is the code of docs/services.md.
func relay(r *router.Router, paid, paidForReports router.Topic[event]) {
	paid.Handle(r, "relay-to-reports", func(ctx context.Context, tx *sql.Tx, e event) error {
		m := router.Message(ctx)
		return paidForReports.Publish(ctx, r, tx, e, outbox.ID(m.ID), outbox.Key(m.Key), outbox.Tag(m.Tag))
	}, router.Ordered())
}

// Promise: Backfill.
func TestARelayBackfillsASubscriberInAnotherDatabase(t *testing.T) {
	onBrokers(t, func(s *shop) {
		elsewhere := func(topic router.Topic[event]) *shop {
			other := newShop(s.T, testenv.NewDatabase(s, "sqlite"), "sql")
			other.Config.Transport, other.Topic = s.Config.Transport, topic
			return other
		}
		// Without an inbox, the old subscriber would show any copy.
		old := elsewhere(s.Topic)
		r := old.Router()
		s.Topic.Handle(r, "stock", recorder("stock"), router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil }))
		old.Start(r)
		r = s.Router()
		stop := s.Start(r)
		sendRange(s, r, 0, 20)
		awaitHistory(s, 20)
		stop()

		reports := elsewhere(router.NewTopic[event](testenv.Name(s, "paid.reports")))
		var got arrivals
		startAudit(reports, &got)
		setBackfill(s, "relay-to-reports")
		r = s.Router()
		relay(r, s.Topic, reports.Topic)
		s.Start(r)
		sendRange(s, r, 20, 30)
		got.expect(s, 30)
		old.Expect("stock", upTo(30)...)
	})
}

func TestABackfillLongerThanTheHistoryIsRefused(t *testing.T) {
	s := onSQLite(t)
	setBackfill(s, "audit")
	s.Config.Retention.History = time.Hour
	_, err := router.New(t.Context(), s.Config, s.DB)
	require.ErrorContains(t, err, "handlers.audit.backfill: must be at most retention.history (1h)")
}
