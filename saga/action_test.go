package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
	"github.com/millrace-go/millrace/store"
)

func TestUndoIsRefusedWhenTheGuardHasExpired(t *testing.T) {
	s := onSQLite(t)
	s.withCheckout()
	s.refusals.Store("charge", true)
	resume := s.pause("reserve.undo")
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(31 * 24 * time.Hour)
	require.NoError(t, s.Router.Store().Clean(t.Context(), "test", store.Retention{}))
	resume()
	require.Contains(t, s.require("checkout", admin.SagaStuck).Error, "record of the command has expired")
}

// provider is a payment provider that knows each charge by its key.
type provider struct{ charges sync.Map }

func (p *provider) register(s *shop, charge func(take func()) error) {
	payment := saga.New[Order](s.Router, "payment")
	saga.Start(payment, Placed, byID, func(context.Context, *saga.Instance[Order], Order) error { return nil })
	saga.Step(payment, Charge, time.Minute, func(Order) Payment { return Payment{} })
	Charge.HandleExternal(s.Router,
		func(ctx context.Context, _ *Payment) error {
			return charge(func() { p.charges.Store(saga.IdempotencyKey(ctx), "charged") })
		},
		func(ctx context.Context, _ Payment) error {
			p.charges.CompareAndSwap(saga.IdempotencyKey(ctx), "charged", "refunded")
			return nil
		})
}

func (p *provider) all() (charges []any) {
	for _, charge := range p.charges.Range {
		charges = append(charges, charge)
	}
	return charges
}

func TestExternalCommandThatFailedIsUndone(t *testing.T) {
	s, p := onSQLite(t), new(provider)
	p.register(s, func(take func()) error {
		take()
		return middleware.NotNow(errors.New("the answer was lost"), time.Hour)
	})
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(2 * time.Hour)
	s.require("payment", admin.SagaUndone)
	require.Equal(t, []any{"refunded"}, p.all())
	require.Zero(t, s.handler("charge").Backlog)
}

// Promise: Sagas.
func TestExternalCommandThatOutlastsItsUndoIsUndoneAgain(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) { outlastUndo(t, s, nil) })
}

// Promise: Sagas.
func TestExternalCommandThatFailsForGoodAfterItsUndoIsUndoneAgain(t *testing.T) {
	outlastUndo(t, onSQLite(t), middleware.Permanent(errors.New("the answer is unreadable")))
}

// outlastUndo lets a charge take effect after its undo, and then return result.
func outlastUndo(t *testing.T, s *shop, result error) {
	p, calling, answered := new(provider), make(chan struct{}, 10), make(chan struct{})
	p.register(s, func(take func()) error {
		calling <- struct{}{}
		<-answered
		take()
		return result
	})
	s.RunUntilIdle()
	_, err := Placed.Send(t.Context(), s.Router, order)
	require.NoError(t, err)
	testenv.Receive(t, calling)
	instance.Of(s.Router.Store()).Advance(time.Minute + time.Second) // the harness would wait for the call
	testenv.Eventually(t, "the first undo", func() bool {
		d, err := s.admin.Saga(t.Context(), "payment", "A")
		return err == nil && d.Status == admin.SagaUndone
	})

	close(answered)
	require.Equal(t, 2, s.require("payment", admin.SagaUndone).Steps[0].Undos)
	require.Equal(t, []any{"refunded"}, p.all())
}

func TestActionOfTwoEventsOfOneStream(t *testing.T) {
	s, seats := onSQLite(t), router.NewStream("seats")
	hold := saga.NewAction("hold", router.NewEvent[Order](seats, "hold"), router.NewEvent[Order](seats, "free"))
	asked, withdrawn := router.NewEvent[Order](seats, "asked"), router.NewEvent[Order](seats, "withdrawn")
	hold.Handle(s.Router,
		func(ctx context.Context, tx *sql.Tx, _ *Order) error { return s.book(ctx, tx, "hold") },
		func(ctx context.Context, tx *sql.Tx, _ Order) error { return s.book(ctx, tx, "free") })
	booking := saga.New[Order](s.Router, "booking")
	saga.Start(booking, asked, byID, func(context.Context, *saga.Instance[Order], Order) error { return nil })
	saga.Step(booking, hold, time.Minute, func(o Order) Order { return o })
	saga.Step(booking, Ship, time.Hour, func(o Order) Order { return o })
	saga.OnDone(booking, hold, func(ctx context.Context, b *saga.Instance[Order], _ Order) error { return s.book(ctx, b.Tx, "held") })
	saga.On(booking, withdrawn, byID, func(_ context.Context, b *saga.Instance[Order], _ Order) error {
		b.Undo("withdrawn")
		return nil
	})
	Ship.Handle(s.Router, func(context.Context, *sql.Tx, *Order) error { return nil }, func(context.Context, *sql.Tx, Order) error { return nil })

	s.pause("ship")
	routertest.Deliver(s.Harness, asked, order)
	routertest.Deliver(s.Harness, withdrawn, order)
	s.requireLedger("hold", "held", "free")
	s.RequireNoPoison()
}
