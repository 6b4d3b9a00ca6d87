package saga_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

func (s *shop) erase(e admin.Erasure) admin.ErasureResult {
	s.t.Helper()
	result, err := s.admin.Erase(s.t.Context(), e)
	require.NoError(s.t, err)
	return result
}

// Promise: Erasure.
func TestNoDumpHasAnErasedInstance(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		type card struct{ Order, Number string }
		s, paid := newShop(t, db.Driver, db.Open(t)), router.NewTopic[card]("paid")
		action := func(name string) saga.Action[card] {
			return saga.NewAction(name, router.NewTopic[card](name), router.NewTopic[card](name+".undo"))
		}
		hold, capture := action("hold"), action("capture")
		undo := func(context.Context, *sql.Tx, card) error { return nil }
		hold.Handle(s.Router, func(ctx context.Context, tx *sql.Tx, c *card) error { return s.book(ctx, tx, "hold "+c.Order) }, undo)
		capture.Handle(s.Router, func(_ context.Context, _ *sql.Tx, c *card) error { return saga.Refuse(c.Number + " is blocked") }, undo)
		pay := saga.New[card](s.Router, "pay")
		saga.Start(pay, paid, func(c card) string { return c.Order }, func(_ context.Context, p *saga.Instance[card], c card) error {
			p.State = c
			return nil
		})
		saga.Step(pay, hold, time.Minute, func(c card) card { return c })
		saga.Step(pay, capture, time.Minute, func(c card) card { return c })
		routertest.Deliver(s.Harness, paid, card{"A", "anns-card-number"}, outbox.Key("ann"))
		routertest.Deliver(s.Harness, paid, card{"B", "bobs-card-number"}, outbox.Key("bob"), outbox.ID("bobs"))
		routertest.Deliver(s.Harness, paid, card{"C", "carls-card-number"}, outbox.Key("carl"))
		routertest.Deliver(s.Harness, paid, card{"D", "doras-card-number"})
		for _, key := range []string{"ann", "carl"} {
			s.Stored().Sent().On("paid").WithKey(key).Delete() // it has expired
		}

		for secret, by := range map[string]admin.Erasure{"anns-card-number": {Key: "ann"}, "bobs-card-number": {MessageID: "bobs"}, "doras-card-number": {Key: "D"}} {
			require.True(t, db.Dump(t).Has(secret), secret)
			assert.Empty(t, s.erase(by).Left)
			assert.False(t, db.Dump(t).Has(secret), secret)
			assert.Empty(t, s.erase(by).Erased, "a second run")
		}
		kept, err := s.admin.Saga(t.Context(), "pay", "C")
		require.NoError(t, err)
		assert.Contains(t, string(kept.State), "carls-card-number")

		routertest.Deliver(s.Harness, paid, card{"A", "anns-card-number"})
		s.RequireNoPoison()
		s.requireLedger("hold A", "hold B", "hold C", "hold D")
		erased := s.require("pay", admin.SagaUndone)
		assert.True(t, erased.Erased)
		assert.Nil(t, erased.State)
	})
}

// Promise: Erasure.
func TestErasureLeavesARunningInstanceWhole(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.withCheckout()
		s.refusals.Store("ship", true)
		resume := s.pause("ship")
		routertest.Deliver(s.Harness, Placed, order, outbox.Key("ann"))
		result := s.erase(admin.Erasure{Key: "ann"})
		assert.Empty(t, result.Erased)
		assert.Equal(t, admin.ErasureItem{Saga: "checkout", ID: "A", Note: "it is running"}, result.Left[0])

		resume()
		s.requireLedger("reserve", "charge", "refund R-1", "release")
		result = s.erase(admin.Erasure{Key: "ann"})
		assert.Empty(t, result.Left)
		assert.Equal(t, admin.ErasureItem{Saga: "checkout", ID: "A"}, result.Erased[0])
	})
}

// Promise: Erasure.
func TestALateSuccessOfAnErasedInstanceIsPoison(t *testing.T) {
	s := onSQLite(t)
	registerCheckout(s.Router)
	stock := new(tap).listen(s.Router, "stock.reserve", "stock.release")
	routertest.Deliver(s.Harness, Placed, order)
	command := stock.take()[0]
	s.Advance(time.Minute)
	answer(s.Harness, stock.take()[0], "done")
	s.require("checkout", admin.SagaUndone)
	s.erase(admin.Erasure{Key: order.ID})

	answer(s.Harness, command, "done")
	s.RequirePoison("checkout", "has been erased, and step reserve was done too late: undo it by hand")
	assert.Empty(t, stock.take(), "no undo is made from an empty state")
}

func TestAfterEndDoesNotRunOnAnErasedInstance(t *testing.T) {
	s := onSQLite(t)
	registerInvoice(s.Router, time.Hour)
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)
	s.erase(admin.Erasure{Key: order.ID})

	routertest.Deliver(s.Harness, Paid, order)
	s.RequirePoison("invoice.order.paid", "has been erased, and AfterEnd needs its state")
	routertest.RequirePublished(s.Harness, Repay)
}

func TestAnErasedSealedInstanceStillRecognisesItsStart(t *testing.T) {
	t.Parallel()
	s, given := runCardShop(t, testenv.NewDatabase(t, "sqlite"), cardTopics()), cardPayment{Order: "A", Number: cardNumber}
	routertest.Deliver(s.Harness, cardGiven, given, outbox.Key("ann"))
	s.Advance(time.Hour)
	result, err := s.Router.Admin().Erase(t.Context(), admin.Erasure{Key: "ann"})
	require.NoError(t, err)
	require.Contains(t, result.Erased, admin.ErasureItem{Saga: "payment", ID: "A"})

	routertest.Deliver(s.Harness, cardGiven, given)
	routertest.Deliver(s.Harness, cardGiven, given)
	s.RequireNoPoison()
	routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "A", Number: "another"})
	s.RequirePoison("payment.card.given", "is in use")
	assert.Len(t, s.released, 1)
}

// Promise: Erasure.
func TestErasureLeavesAnEndedInstanceThatAWaitingMessageMayNeed(t *testing.T) {
	s := onSQLite(t)
	registerInvoice(s.Router, time.Hour)
	routertest.Deliver(s.Harness, Placed, order, outbox.Key("ann"))
	s.Advance(time.Hour)
	resume := s.pause("invoice.order.paid")
	routertest.Deliver(s.Harness, Paid, order, outbox.Key("ann"), outbox.ID("late"))
	assert.Contains(t, s.erase(admin.Erasure{Key: "ann"}).Left, admin.ErasureItem{Saga: "invoice", ID: "A", Note: `the unfinished message "late" may be for it`})

	resume()
	s.RequireNoPoison()
	routertest.RequirePublished(s.Harness, Repay, order)
	result := s.erase(admin.Erasure{Key: "ann"})
	assert.Empty(t, result.Left)
	assert.Contains(t, result.Erased, admin.ErasureItem{Saga: "invoice", ID: "A"})
}

func TestErasureSparesTheInstanceOfAnotherKeysMessageWithTheSameID(t *testing.T) {
	east, west := onSQLite(t), newShop(t, "sqlite", testenv.NewDatabase(t, "sqlite").Open(t))
	for key, s := range map[string]*shop{"ann": east, "bob": west} {
		registerInvoice(s.Router, time.Hour)
		msg, err := Placed.Message(Order{ID: key + "'s"}, outbox.Key(key), outbox.ID("1"))
		require.NoError(t, err)
		require.NoError(t, s.Router.Outbox().Publish(Placed.Name(), msg))
		s.RunUntilIdle()
		s.Advance(time.Hour)
	}
	other, err := admin.New(t.Context(), west.Router.Store(), admin.Config{Service: "west"})
	require.NoError(t, err)
	fleet, err := admin.NewFleet(east.admin, other)
	require.NoError(t, err)

	result, err := fleet.Erase(t.Context(), admin.Erasure{Key: "ann"})
	require.NoError(t, err)
	assert.Contains(t, result.Erased, admin.ErasureItem{Saga: "invoice", ID: "ann's"})
	assert.Empty(t, result.Left)
	kept, err := west.admin.Saga(t.Context(), "invoice", "bob's")
	require.NoError(t, err)
	assert.Contains(t, string(kept.State), "bob's")
}
