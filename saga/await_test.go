package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// registerApproval declares a saga that ends at a timer, or is undone at once if the order is free.
func registerApproval(r *router.Router, request router.Request[Order, string], after time.Duration) *saga.Saga[Order] {
	approval := saga.New[Order](r, "approval")
	topic, _ := request.Topics()
	saga.Start(approval, topic, byID, func(_ context.Context, s *saga.Instance[Order], o Order) error {
		s.State = o
		if s.SetTimer("approve", after); o.Cents == 0 {
			s.Undo("nothing to pay")
		}
		return nil
	})
	approval.OnTimer("approve", func(_ context.Context, s *saga.Instance[Order]) error { s.End(); return nil })
	saga.Answer(approval, request, func(o Order) string { return "approved " + o.ID })
	return approval
}

// Promise: Requests.
func TestAnotherServiceWaitsForTheEndOfASealedSaga(t *testing.T) {
	t.Parallel()
	testenv.EachTransport(t, func(t *testing.T, kind string, database testenv.Database) {
		opts := []router.Option{router.WithKeys(testkeys.New("k1")), router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport)}
		api, owner := testshop.New(t, database, kind, opts...), testshop.New(t, database, kind, opts...)
		if kind != "sql" {
			api = testshop.New(t, testenv.NewDatabase(t, "sqlite"), kind, opts...)
		}
		request, ctx := router.NewRequest[string](router.NewTopic[Order](testenv.Name(t, "placed")).Sealed()), testenv.Patience(t)
		running, asking := owner.Router(), api.Router()
		registerApproval(running, request, time.Millisecond)
		owner.Start(running)
		asking.ReceiveAnswers()
		api.Start(asking)

		for _, key := range []string{"key-1", "key-1", "another key, after the end"} {
			got, err := request.Ask(ctx, asking, key, order)
			require.NoError(t, err)
			require.Equal(t, "approved A", got)
		}
		_, err := request.Ask(ctx, asking, "key-1", Order{ID: "A", Cents: 1})
		require.ErrorIs(t, err, router.ErrIDUsed)
		_, err = request.Ask(ctx, asking, "key-2", Order{ID: "free"})
		require.Equal(t, router.Refusal("nothing to pay"), err)
		require.Empty(t, append(api.Database.TablesWith(t, "approved A"), database.TablesWith(t, "approved A")...))

		state, err := registerApproval(owner.Router(), request, 0).Await(ctx, "A") // in a process that does not run
		require.NoError(t, err)
		require.Equal(t, order, state)
	})
}

func TestWaitersGetTheEndOfASagaAndNothingBefore(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		approval, ctx := registerApproval(s.Router, PlaceOrder, time.Hour), testenv.Patience(t)
		s.Router.ReceiveAnswers()
		ended := make(chan error, 1)
		go func() { // before the start
			_, err := approval.Await(ctx, order.ID)
			ended <- err
		}()
		tx, err := s.DB.Begin()
		require.NoError(t, err)
		for _, key := range []string{"key-1", "key-2"} {
			_, err = PlaceOrder.Submit(ctx, s.Router, tx, key, order, outbox.Key("customer-7"))
			require.NoError(t, err)
		}
		require.NoError(t, tx.Commit())

		s.Advance(59 * time.Minute)
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err = PlaceOrder.Wait(brief, s.Router, "key-1")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, ended)

		s.Advance(time.Minute)
		require.NoError(t, testenv.Receive(t, ended))
		for _, key := range []string{"key-1", "key-2"} {
			got, err := PlaceOrder.Wait(ctx, s.Router, key)
			require.NoError(t, err)
			require.Equal(t, "approved A", got)
		}

		require.Equal(t, 2, s.Stored().Sent().On("answers.test").Count())
		_, err = s.admin.Erase(ctx, admin.Erasure{Key: "customer-7"})
		require.NoError(t, err)
		require.Zero(t, s.Stored().Sent().Count())
		_, err = approval.Await(ctx, order.ID)
		require.ErrorContains(t, err, "erased")
		_, err = PlaceOrder.Wait(ctx, s.Router, "key-1")
		require.ErrorContains(t, err, "erased")
	})
}

func TestARequestThatIsDroppedAfterTheEndIsRefused(t *testing.T) {
	s := onSQLite(t)
	approval, changed := registerApproval(s.Router, PlaceOrder, time.Hour), router.NewTopic[Order]("changed")
	saga.On(approval, changed, byID, func(context.Context, *saga.Instance[Order], Order) error { return nil }).DropAfterEnd()
	change := router.NewRequest[string](changed)
	saga.Answer(approval, change, func(Order) string { return "changed" })
	s.Router.ReceiveAnswers()
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)

	_, err := change.Ask(testenv.Patience(t), s.Router, "late", order)
	require.Equal(t, router.Refusal("the saga had ended already"), err)
}

func TestAStuckInstanceHasNotEnded(t *testing.T) {
	s := onSQLite(t)
	checkout := s.withCheckout()
	s.refusals.Store("ship", true)
	s.refusals.Store("release", true)
	routertest.Deliver(s.Harness, Placed, order)
	s.require("checkout", admin.SagaStuck)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := checkout.Await(ctx, order.ID)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = checkout.Await(t.Context(), "")
	require.ErrorContains(t, err, "the id has 0 bytes")
}

func TestMistakesInAnAnswerStopTheRouter(t *testing.T) {
	t.Parallel()
	r := testshop.New(t, testenv.NewDatabase(t, "sqlite"), "sql").Router()
	approval := registerApproval(r, PlaceOrder, time.Hour)
	saga.Answer(approval, PlaceOrder, byID)
	saga.Answer(approval, router.NewRequest[string](Paid), byID)
	err := r.Run(t.Context())
	require.ErrorContains(t, err, "the answer to order.placed is declared twice")
	require.ErrorContains(t, err, "the saga answers order.paid, which it does not take")
}
