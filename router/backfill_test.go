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

func (s *shop) backfill(handler string) {
	s.cfg.Handlers = map[string]router.HandlerConfig{handler: {Backfill: 24 * time.Hour}}
}

func (s *shop) awaitHistory(n int) {
	s.Helper()
	testenv.Eventually(s, "the history", func() bool { return s.numbers("SELECT COUNT(*) FROM millrace_history")[0] == n })
}

// till starts another service in the shop's database, which only publishes.
func (s *shop) till(opts ...router.Option) *router.Router {
	other := *s
	other.cfg.Service = testenv.Name(s, "till")
	r := other.router(opts...)
	s.run(r)
	return r
}

// sendRange publishes from to to-1 in one transaction, in five keys. They need no subscriber.
func (s *shop) sendRange(r *router.Router, from, to int) {
	s.Helper()
	var messages []*message.Message
	for n := from; n < to; n++ {
		msg, err := s.topic.Message(event{n}, append(inKeys(5)(n), outbox.Optional())...)
		require.NoError(s, err)
		messages = append(messages, msg)
	}
	s.inOwnTx(func(tx outbox.Tx) error { return r.Outbox().Add(s.Context(), tx, s.topic.Name(), messages...) })
}

func (s *shop) startAudit(got *arrivals, opts ...router.Option) (*router.Router, func()) {
	r := s.router(opts...)
	s.topic.HandleExternal(r, "audit", got.add, router.Ordered())
	return r, s.run(r)
}

func TestABackfillComesFirstAndLeavesNoGap(t *testing.T) {
	everywhere(t, func(s *shop) {
		till := s.till()
		s.sendRange(till, 0, 150)
		s.awaitHistory(150)

		s.backfill("audit")
		var got arrivals
		var starting sync.WaitGroup
		for range 2 {
			starting.Go(func() { s.startAudit(&got) })
		}
		for n := 150; n < 250; n += 5 {
			s.sendRange(till, n, n+5)
		}
		starting.Wait()
		got.expect(s, 250)
	})
}

func TestABackfillHappensOnlyAtTheFirstRegistration(t *testing.T) {
	s := onSQLite(t)
	till := s.till()
	s.sendRange(till, 0, 3)
	s.awaitHistory(3)
	var got arrivals
	run := func(want int) (log string) {
		var text bytes.Buffer
		_, stop := s.startAudit(&got, router.WithLogger(slog.New(slog.NewTextHandler(&text, nil))))
		s.sendRange(till, 10+want, 11+want)
		got.expect(s, want)
		s.awaitEmptyQueues()
		stop()
		return text.String()
	}
	run(1)
	run(2)
	s.backfill("audit")
	refused := s.router()
	s.topic.Handle(refused, "audit", recorder("audit"), router.Ordered())
	require.ErrorContains(t, refused.Run(testenv.Patience(t)), "remove handlers.audit.backfill, or stop the handler everywhere")

	operator := s.router().Admin()
	tillsOperator := till.Admin()
	result, err := tillsOperator.Resend(t.Context(), admin.Window{Handler: "audit"}, admin.Bulk{})
	require.NoError(t, err)
	assert.Regexp(t, "sent before .*subscription remove audit.*handlers.audit.backfill", result.Note)
	result, err = tillsOperator.Resend(t.Context(), admin.Window{Handler: "audit", Since: time.UnixMicro(int64(s.numbers("SELECT MAX(sent_at) FROM millrace_history")[0]))}, admin.Bulk{})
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

	_, err = s.db.Exec("DELETE FROM millrace_inbox") // it would hide a second backfill
	require.NoError(t, err)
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
		s.sendRange(s.till(router.WithBackend(lateConfirms{backend(), sent, late})), 0, 20)
		testenv.Receive(t, sent)

		s.backfill("audit")
		var got arrivals
		r, _ := s.startAudit(&got, router.WithBackend(backend()))
		assert.Never(t, func() bool { return len(s.numbers("SELECT 1 FROM millrace_backfills WHERE phase <> 'waiting'")) > 0 }, 300*time.Millisecond, 20*time.Millisecond)
		status, err := r.Admin().Status(t.Context())
		require.NoError(t, err)
		require.NotEmpty(t, status.Concerns)
		assert.Contains(t, status.Concerns[0].Text, "its backfill waits")
		confirm()
		got.expect(s, 20)
	})
}

// relay is the code of docs/backfill.md.
func relay(r *router.Router, paid, paidForReports router.Topic[event]) {
	paid.Handle(r, "relay-to-reports", func(ctx context.Context, tx *sql.Tx, e event) error {
		m := router.Message(ctx)
		return paidForReports.Publish(ctx, r, tx, e, outbox.ID(m.ID), outbox.Key(m.Key), outbox.Tag(m.Tag))
	}, router.Ordered())
}

func TestARelayBackfillsASubscriberInAnotherDatabase(t *testing.T) {
	onBrokers(t, func(s *shop) {
		elsewhere := func(topic router.Topic[event]) *shop {
			other := newShop(s.T, testenv.NewDatabase(s, "sqlite"), "sql")
			other.cfg.Transport, other.topic = s.cfg.Transport, topic
			return other
		}
		// Without an inbox, the old subscriber would show any copy.
		old := elsewhere(s.topic)
		r := old.router()
		s.topic.Handle(r, "stock", recorder("stock"), router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil }))
		old.run(r)
		r = s.router()
		stop := s.run(r)
		s.sendRange(r, 0, 20)
		s.awaitHistory(20)
		stop()

		reports := elsewhere(router.NewTopic[event](testenv.Name(s, "paid.reports")))
		var got arrivals
		reports.startAudit(&got)
		s.backfill("relay-to-reports")
		r = s.router()
		relay(r, s.topic, reports.topic)
		s.run(r)
		s.sendRange(r, 20, 30)
		got.expect(s, 30)
		old.expect("stock", upTo(30)...)
	})
}

func TestABackfillLongerThanTheHistoryIsRefused(t *testing.T) {
	s := onSQLite(t)
	s.backfill("audit")
	s.cfg.Retention.History = time.Hour
	_, err := router.New(t.Context(), s.cfg, s.db)
	require.ErrorContains(t, err, "handlers.audit.backfill: must be at most retention.history (1h)")
}
