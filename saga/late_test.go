package saga_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// withSale registers a saga that reserves, waits for the payment, and ships. It returns the payment's handler too.
func (s *shop) withSale(opts ...router.HandlerOption) (*saga.Saga[Order], *saga.Handler[Order, Order]) {
	sale := saga.New[Order](s.Router, "sale", opts...)
	saga.Start(sale, Placed, byID, func(_ context.Context, in *saga.Instance[Order], o Order) error {
		in.State = o
		return nil
	})
	step := func(action saga.Action[Order]) {
		saga.Step(sale, action, 24*time.Hour, func(o Order) Order { return o })
		action.Handle(s.Router, func(context.Context, *sql.Tx, *Order) error { return nil }, func(context.Context, *sql.Tx, Order) error { return nil })
	}
	step(Reserve)
	saga.Wait(sale, "payment", 30*time.Minute)
	step(Ship)
	return sale, saga.On(sale, Paid, byID, func(ctx context.Context, in *saga.Instance[Order], _ Order) error {
		in.Finish("payment")
		return s.book(ctx, in.Tx, "paid")
	})
}

func (s *shop) repay(ctx context.Context, in *saga.Instance[Order], _ Order) error {
	return s.book(ctx, in.Tx, "repaid")
}

// Promise: Sagas.
func TestPaymentAfterTheEndIsPoison(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.withSale()
		routertest.Deliver(s.Harness, Placed, order)
		s.Advance(time.Hour)
		s.require("sale", admin.SagaUndone)
		routertest.Deliver(s.Harness, Paid, order)
		s.RequirePoison("sale.order.paid", `too late for the instance "A" of saga sale: the instance has ended. Add AfterEnd`)
		s.requireLedger()
	})
}

func TestPaymentAfterTheEndCanBeReplayedIntoAfterEnd(t *testing.T) {
	t.Parallel()
	deploy := deploys(t)
	s := shopOn(t, deploy().Harness)
	s.withSale()
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)
	routertest.Deliver(s.Harness, Paid, order)
	entry := s.RequirePoison("sale.order.paid", "the instance has ended")

	s = deploy()
	_, paid := s.withSale()
	paid.AfterEnd(s.repay)
	s.RunUntilIdle()
	require.NoError(t, s.Router.Poison().Replay(t.Context(), entry.ID))
	s.requireLedger("repaid")
}

func TestDropAfterEnd(t *testing.T) {
	s := onSQLite(t)
	_, paid := s.withSale()
	paid.DropAfterEnd()
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)
	routertest.Deliver(s.Harness, Paid, order)
	messages := s.require("sale", admin.SagaUndone).Messages
	require.Equal(t, "dropped: it came after the end", messages[len(messages)-1].Note)
	s.requireLedger()
	s.RequireNoPoison()
}

func TestDuplicatesAfterTheEndAreNoPoison(t *testing.T) {
	s := onSQLite(t)
	s.withSale()
	routertest.Deliver(s.Harness, Placed, order)
	s.Stored().Queued().GiveBack() // so the payment's deadline cannot be deleted
	routertest.Deliver(s.Harness, Paid, order, outbox.ID("pay-1"))
	s.require("sale", admin.SagaCompleted)

	s.Duplicate()
	routertest.Deliver(s.Harness, Paid, order, outbox.ID("pay-1"))
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)
	s.requireLedger("paid")
	s.RequireNoPoison()
}

func TestPaymentWhileTheInstanceIsUndoneWaitsForAfterEnd(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		_, paid := s.withSale()
		paid.AfterEnd(s.repay)
		resume := s.pause("reserve.undo")
		routertest.Deliver(s.Harness, Placed, order)
		s.Advance(time.Hour)
		routertest.Deliver(s.Harness, Paid, order)
		s.requireLedger()
		resume()
		s.Advance(time.Minute)
		s.requireLedger("repaid")
		s.RequireNoPoison()
	})
}

// Promise: Sagas.
func TestSecondPaymentIsLateAlthoughTheInstanceRuns(t *testing.T) {
	t.Parallel()
	payTwice := func(s *shop) {
		resume := s.pause("ship")
		routertest.Deliver(s.Harness, Placed, order)
		routertest.Deliver(s.Harness, Paid, order)
		routertest.Deliver(s.Harness, Paid, order)
		resume()
		s.Advance(time.Minute)
	}
	t.Run("by default", func(t *testing.T) {
		s := onSQLite(t)
		s.withSale()
		payTwice(s)
		s.RequirePoison("sale.order.paid", "step payment is done already")
		s.requireLedger("paid")
	})
	t.Run("with AfterEnd", func(t *testing.T) {
		s := onSQLite(t)
		_, paid := s.withSale()
		paid.AfterEnd(s.repay)
		payTwice(s)
		s.requireLedger("paid", "repaid")
		s.RequireNoPoison()
	})
	t.Run("with AfterEnd, before another Wait", func(t *testing.T) {
		s := onSQLite(t)
		sale, paid := s.withSale()
		saga.Wait(sale, "delivery", time.Hour)
		paid.AfterEnd(s.repay)
		payTwice(s)
		s.RequirePoison("sale.order.paid", "Replay it when the instance has ended")
	})
	t.Run("with DropAfterEnd", func(t *testing.T) {
		s := onSQLite(t)
		_, paid := s.withSale()
		paid.DropAfterEnd()
		payTwice(s)
		s.require("sale", admin.SagaCompleted)
		s.RequireNoPoison()
	})
}

func TestSkipAndUndoThatComeTooLateArePoison(t *testing.T) {
	s := onSQLite(t)
	sale, _ := s.withSale()
	collected, cancelled := router.NewTopic[Order]("order.collected"), router.NewTopic[Order]("order.cancelled")
	saga.On(sale, collected, byID, func(_ context.Context, in *saga.Instance[Order], _ Order) error {
		in.Skip("ship")
		return nil
	})
	cancel := func(_ context.Context, in *saga.Instance[Order], _ Order) error {
		in.Undo("cancelled")
		return nil
	}
	saga.On(sale, cancelled, byID, cancel).AfterEnd(cancel)

	resume := s.pause("ship")
	routertest.Deliver(s.Harness, Placed, order)
	routertest.Deliver(s.Harness, Paid, order)
	routertest.Deliver(s.Harness, collected, order)
	s.RequirePoison("sale.order.collected", "step ship has begun")
	resume()
	routertest.Deliver(s.Harness, cancelled, order)
	s.RequirePoison("sale.order.cancelled", "has completed, so Undo cannot undo it")
}

func TestTagsOfASagaDoNotFilterItsRepliesAndTimers(t *testing.T) {
	s := onSQLite(t)
	s.withSale(router.Tags("web"))
	routertest.Deliver(s.Harness, Placed, order, outbox.Tag("web"))
	require.Equal(t, "payment", s.require("sale", admin.SagaRunning).Step)
	s.Advance(time.Hour)
	s.require("sale", admin.SagaUndone)
}

// hidden is a value that JSON cannot see, with a codec of its own.
type hidden struct{ cents int }

func (hidden) ContentType() string              { return "" }
func (hidden) Marshal(h hidden) ([]byte, error) { return []byte(strconv.Itoa(h.cents)), nil }
func (hidden) Unmarshal(payload []byte) (hidden, error) {
	cents, err := strconv.Atoi(string(payload))
	return hidden{cents}, err
}

func TestStartsAreComparedAsTheirTopicEncodesThem(t *testing.T) {
	s := onSQLite(t)
	topic := router.NewTopic[hidden]("asked").WithCodec(hidden{})
	saga.Start(saga.New[int](s.Router, "loan"), topic, func(hidden) string { return "A" }, func(context.Context, *saga.Instance[int], hidden) error { return nil })
	routertest.Deliver(s.Harness, topic, hidden{1000})
	routertest.Deliver(s.Harness, topic, hidden{1000})
	s.RequireNoPoison()
	routertest.Deliver(s.Harness, topic, hidden{5000})
	s.RequirePoison("loan.asked", `the id "A" is in use`)
}

// received can be read from JSON, but not written.
type received struct{ cents int }

func (r *received) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &r.cents) }

func TestStartsOfATypeThatIsOnlyReadAreComparedAsTheyCame(t *testing.T) {
	s := onSQLite(t)
	saga.Start(saga.New[int](s.Router, "loan"), router.NewTopic[received]("asked"), func(received) string { return "A" }, func(context.Context, *saga.Instance[int], received) error { return nil })
	asked := router.NewTopic[int]("asked")
	routertest.Deliver(s.Harness, asked, 1000)
	routertest.Deliver(s.Harness, asked, 1000)
	s.RequireNoPoison()
	routertest.Deliver(s.Harness, asked, 5000)
	s.RequirePoison("loan.asked", `the id "A" is in use`)
}
