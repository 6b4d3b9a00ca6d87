package saga_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// Promise: Sagas.
func TestStepsRunInOrderOnce(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		saga.OnDone(s.withCheckout(), Charge, func(_ context.Context, c *saga.Instance[Checkout], p Payment) error {
			c.State.Receipt = p.Receipt
			return nil
		})
		s.CrashBeforeAck("checkout")
		routertest.Deliver(s.Harness, Placed, order)
		s.Duplicate()

		s.requireLedger("reserve", "charge", "ship")
		routertest.RequirePublished(s.Harness, Confirmed, order)
		d := s.require("checkout", admin.SagaCompleted)
		require.JSONEq(t, `{"Order": {"ID": "A", "Cents": 2500}, "Receipt": "R-1"}`, string(d.State))
		require.Empty(t, d.Timers)
		require.Zero(t, s.timerRows("checkout"))
		s.RequireNoPoison()
	})
}

// Promise: Sagas.
func TestRefusalUndoesEarlierStepsInReverse(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.withCheckout()
		s.refusals.Store("ship", true)
		routertest.Deliver(s.Harness, Placed, order)

		s.requireLedger("reserve", "charge", "refund R-1", "release") // the refusal's own write is rolled back
		routertest.RequirePublished(s.Harness, Failed, "A: ship was refused: no ship today")
		s.require("checkout", admin.SagaUndone)
	})
}

// Promise: Sagas.
func TestUndoBeforeItsCommandStopsTheCommand(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.withCheckout()
		resume := s.pause("charge")
		routertest.Deliver(s.Harness, Placed, order)
		s.Advance(4 * time.Minute)
		d := s.require("checkout", admin.SagaRunning)
		require.Equal(t, "charge", d.Step)
		require.Equal(t, "deadline of charge", d.Timers[0].Name)
		require.WithinDuration(t, s.Now().Add(time.Minute), d.Timers[0].DueAt, time.Second)

		s.Advance(time.Minute)
		s.require("checkout", admin.SagaUndone)
		resume()
		s.requireLedger("reserve", "release")
		routertest.RequirePublished(s.Harness, Failed, "A: charge had no reply in time")
		s.RequireNoPoison()
	})
}

// The participant here has no guard: it confirms an undo that finds nothing, and then carries out the command.
//
// Promise: Sagas.
func TestLateSuccessIsUndoneEvenAfterTheEnd(t *testing.T) {
	s := onSQLite(t)
	registerCheckout(s.Router)
	stock := new(tap).listen(s.Router, "stock.reserve", "stock.release")
	routertest.Deliver(s.Harness, Placed, order)
	command := stock.take()[0]
	s.Advance(time.Minute)
	firstUndo := stock.take()[0]
	answer(s.Harness, firstUndo, "done")
	s.require("checkout", admin.SagaUndone)

	answer(s.Harness, command, "done")
	answer(s.Harness, command, "done")
	answer(s.Harness, firstUndo, "done")
	s.require("checkout", admin.SagaUndoing)
	again := stock.take()
	require.Len(t, again, 1)
	require.Equal(t, "stock.release", again[0].Metadata["topic"])

	answer(s.Harness, again[0], "done")
	s.require("checkout", admin.SagaUndone)
	routertest.RequirePublished(s.Harness, Failed, "A: reserve had no reply in time")
}

// Promise: Sagas.
func TestRefusedUndoWaitsForAnOperator(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx, alice := t.Context(), s.admin.As("alice")
		s.withCheckout()
		for _, entry := range []string{"ship", "refund R-1", "release"} {
			s.refusals.Store(entry, true)
		}
		routertest.Deliver(s.Harness, Placed, order)
		s.Advance(24 * time.Hour)
		require.Equal(t, "the undo was refused: no refund R-1 today", s.require("checkout", admin.SagaStuck).Error)
		s.requireLedger("reserve", "charge")
		require.ErrorIs(t, alice.MarkUndone(ctx, "checkout", "A", "reserve"), admin.ErrRefused)

		s.refusals.Delete("refund R-1")
		require.NoError(t, alice.RetryUndo(ctx, "checkout", "A", "charge"))
		require.Equal(t, "reserve", s.require("checkout", admin.SagaStuck).Step)
		routertest.RequirePublished(s.Harness, Failed)

		require.NoError(t, alice.MarkUndone(ctx, "checkout", "A", "reserve"))
		s.require("checkout", admin.SagaUndone)
		s.requireLedger("reserve", "charge", "refund R-1")
		actions, err := s.admin.Audit(ctx, 0, 0)
		require.NoError(t, err)
		require.Len(t, actions, 2)
		require.Equal(t, []string{"alice", "mark_undone", `saga checkout, instance "A", reserve`, "retry_undo"},
			[]string{actions[0].Actor, actions[0].Action, actions[0].Target, actions[1].Action})
	})
}

func TestSilentUndoIsStuckUntilItsReplyComes(t *testing.T) {
	s := onSQLite(t)
	s.withCheckout()
	s.refusals.Store("ship", true)
	resume := s.pause("charge.undo")
	routertest.Deliver(s.Harness, Placed, order)
	s.require("checkout", admin.SagaUndoing)
	s.Advance(5 * time.Minute)
	require.Equal(t, "the undo had no reply in time", s.require("checkout", admin.SagaStuck).Error)
	require.NoError(t, s.admin.RetryUndo(t.Context(), "checkout", "A", "charge")) // so two undos wait
	s.require("checkout", admin.SagaUndoing)

	resume()
	s.require("checkout", admin.SagaUndone)
	s.requireLedger("reserve", "charge", "refund R-1", "release")
}

func TestSkipAndUndo(t *testing.T) {
	s := onSQLite(t)
	cancelled := router.NewTopic[Order]("order.cancelled")
	checkout := s.withCheckout()
	saga.OnDone(checkout, Reserve, func(_ context.Context, c *saga.Instance[Checkout], _ Order) error {
		c.Skip(Charge.Name())
		return nil
	})
	saga.On(checkout, cancelled, byID, func(_ context.Context, c *saga.Instance[Checkout], _ Order) error {
		c.Undo("the customer cancelled")
		return nil
	})
	resume := s.pause("ship")
	routertest.Deliver(s.Harness, Placed, order)
	routertest.Deliver(s.Harness, cancelled, order)
	resume()

	s.requireLedger("reserve", "release")
	routertest.RequirePublished(s.Harness, Failed, "A: the customer cancelled")
}

// Promise: Sagas.
func TestInstanceKeepsTheStepsThatItStartedWith(t *testing.T) {
	t.Parallel()
	deploy := deploys(t)
	s := deploy()
	registerCheckout(s.Router)
	stock := new(tap).listen(s.Router, "stock.reserve")
	routertest.Deliver(s.Harness, Placed, order)
	command := stock.take()[0]

	s = deploy() // a program that has lost a step
	saga.Step(saga.New[Checkout](s.Router, "checkout"), Reserve, time.Minute, func(c Checkout) Order { return c.Order })
	answer(s.Harness, command, "done")
	require.Contains(t, s.handler("checkout").LastError, `the instance has the step "charge", and this program does not`)
	s.RequireNoPoison()

	s = deploy() // one that has them in another order
	checkout := saga.New[Checkout](s.Router, "checkout")
	saga.Step(checkout, Reserve, time.Minute, func(c Checkout) Order { return c.Order })
	saga.Step(checkout, Ship, time.Minute, func(c Checkout) Order { return c.Order })
	saga.Step(checkout, Charge, time.Minute, func(Checkout) Payment { return Payment{} })
	s.Advance(10 * time.Second)
	require.Equal(t, "charge", s.require("checkout", admin.SagaRunning).Step)
}

func TestWaitEndsWithItsMessageOrItsDeadline(t *testing.T) {
	s := onSQLite(t)
	Reserve.Handle(s.Router,
		func(ctx context.Context, tx *sql.Tx, o *Order) error { return s.book(ctx, tx, "reserve "+o.ID) },
		func(ctx context.Context, tx *sql.Tx, o Order) error { return s.book(ctx, tx, "release "+o.ID) })
	sale := saga.New[Order](s.Router, "sale")
	saga.Start(sale, Placed, byID, func(_ context.Context, s *saga.Instance[Order], o Order) error {
		s.State = o
		return nil
	})
	saga.Step(sale, Reserve, time.Minute, func(o Order) Order { return o })
	saga.Wait(sale, "payment", 30*time.Minute)
	saga.On(sale, Paid, byID, func(_ context.Context, s *saga.Instance[Order], _ Order) error {
		s.Finish("payment")
		return nil
	})
	early, inTime := Order{ID: "early"}, Order{ID: "in time"}

	resume := s.pause("reserve")
	routertest.Deliver(s.Harness, Placed, early)
	routertest.Deliver(s.Harness, Paid, early)
	resume()
	routertest.Deliver(s.Harness, Placed, inTime)
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(29 * time.Minute)
	routertest.Deliver(s.Harness, Paid, inTime)
	resume = s.pause("reserve.undo")
	s.Advance(time.Minute)
	routertest.Deliver(s.Harness, Paid, order) // too late, although the instance has not ended
	resume()

	s.requireLedger("reserve early", "reserve in time", "reserve A", "release A")
	require.Equal(t, "payment did not come in time", s.require("sale", admin.SagaUndone).Reason)
	s.RequirePoison("sale.order.paid", "the instance is being undone")
	completed, err := s.admin.Sagas(t.Context(), admin.SagaFilter{Status: admin.SagaCompleted})
	require.NoError(t, err)
	require.Len(t, completed.Items, 2)
}
