package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
	"github.com/millrace-go/millrace/store"
)

// publishAll lets the messages run at the same time.
func publishAll(s *shop, topics []router.Topic[Order], orders ...Order) {
	s.RunUntilIdle()
	tx, err := s.DB.Begin()
	require.NoError(s.t, err)
	for _, o := range orders {
		for _, topic := range topics {
			require.NoError(s.t, topic.Publish(s.t.Context(), s.Router, tx, o))
		}
	}
	require.NoError(s.t, tx.Commit())
	s.RunUntilIdle()
}

// Promise: Sagas.
func TestStartsAtOnceMakeOneInstance(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		count := saga.New[int](s.Router, "count")
		topics := []router.Topic[Order]{Placed, Paid}
		for _, topic := range topics {
			saga.Start(count, topic, byID, func(_ context.Context, c *saga.Instance[int], _ Order) error {
				c.State++
				return nil
			})
		}
		publishAll(s, topics, order, order, order, order)
		d := s.require("count", admin.SagaRunning)
		require.Equal(t, "2", string(d.State)) // once for each topic
		require.Len(t, d.Messages, 8)
		s.RequireNoPoison()
	})
}

// Promise: Sagas.
func TestMessageBeforeTheStartWaitsForIt(t *testing.T) {
	s := onSQLite(t)
	registerInvoice(s.Router, time.Hour)
	routertest.Deliver(s.Harness, Paid, order)
	routertest.Deliver(s.Harness, Paid, Order{ID: "never placed"})
	require.EqualValues(t, 2, s.handler("invoice.order.paid").Postponed)
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Minute)
	routertest.RequirePublished(s.Harness, Confirmed, order)
	s.Advance(7 * 24 * time.Hour)
	routertest.RequirePublished(s.Harness, Failed)
	s.RequirePoison("invoice.order.paid", `no instance "never placed"`)
}

// Promise: Sagas.
func TestMessageAfterTheEnd(t *testing.T) {
	s := onSQLite(t)
	registerInvoice(s.Router, time.Hour)
	saga.On(s.withCheckout(), Paid, byID, func(context.Context, *saga.Instance[Checkout], Order) error { return errors.New("it ran") })
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour)
	routertest.Deliver(s.Harness, Paid, order)

	routertest.RequirePublished(s.Harness, Repay, order)
	s.require("invoice", admin.SagaCompleted)
	s.RequirePoison("checkout.order.paid", "Add AfterEnd to the handler and replay it, or DropAfterEnd")
}

// Promise: Sagas.
func TestTimerThatRacesAMessageHasOneOutcome(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		registerInvoice(s.Router, time.Hour)
		var orders []Order
		for i := range 8 {
			orders = append(orders, Order{ID: fmt.Sprint(i)})
		}
		publishAll(s, []router.Topic[Order]{Placed}, orders...)
		resume := s.pause("invoice", "invoice.order.paid")
		s.Advance(2 * time.Hour)
		publishAll(s, []router.Topic[Order]{Paid}, orders...)
		resume()

		repaid := routertest.Published(s.Harness, Repay)
		require.ElementsMatch(t, orders, append(routertest.Published(s.Harness, Confirmed), repaid...))
		var failed []string
		for _, o := range repaid {
			failed = append(failed, o.ID+": not paid in time")
		}
		routertest.RequirePublished(s.Harness, Failed, failed...)
	})
}

// Promise: Sagas.
func TestTimersAreReplacedAndEndWithTheInstance(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		watch := saga.New[int](s.Router, "watch")
		wind := func(_ context.Context, w *saga.Instance[int], _ Order) error {
			w.SetTimer("ring", time.Hour)
			w.SetTimer("other", 9*time.Hour)
			return nil
		}
		saga.Start(watch, Placed, byID, wind)
		saga.On(watch, Paid, byID, wind)
		watch.OnTimer("other", func(context.Context, *saga.Instance[int]) error { return middleware.Permanent(errors.New("it fired")) })
		watch.OnTimer("ring", func(_ context.Context, w *saga.Instance[int]) error {
			w.End()
			return nil
		})
		routertest.Deliver(s.Harness, Placed, order)
		s.Advance(30 * time.Minute)
		// A timer that has been claimed cannot be deleted, so it must be ignored.
		s.Stored().Queued().GiveBack()
		routertest.Deliver(s.Harness, Paid, order)

		s.Outage() // timers need no transport
		s.Advance(59 * time.Minute)
		require.Len(t, s.require("watch", admin.SagaRunning).Timers, 2)
		s.Advance(time.Minute)
		require.Empty(t, s.require("watch", admin.SagaCompleted).Timers)
		require.EqualValues(t, 1, s.timerRows("watch")) // the claimed one
		s.Advance(10 * time.Hour)
		s.RequireNoPoison()
	})
}

// Promise: Sagas.
func TestFailedHandlerChangesNothing(t *testing.T) {
	s := onSQLite(t)
	broken := saga.New[int](s.Router, "broken")
	saga.Step(broken, Reserve, time.Minute, func(int) Order { return order })
	saga.Start(broken, Placed, byID, func(ctx context.Context, b *saga.Instance[int], o Order) error {
		b.SetTimer("misspelt", time.Hour)
		return Confirmed.Publish(ctx, s.Router, b.Tx, o)
	})
	routertest.Deliver(s.Harness, Placed, order)
	s.RequirePoison("broken.order.placed", `no timer "misspelt"`)
	routertest.RequirePublished(s.Harness, Confirmed)
	routertest.RequirePublished(s.Harness, router.NewTopic[Order]("stock.reserve"))
	_, err := s.admin.Saga(t.Context(), "broken", "A")
	require.ErrorIs(t, err, admin.ErrNotFound)
}

// Promise: Sagas.
func TestIDIsInUseUntilItsInstanceExpires(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		clean := func() {
			s.Advance(31 * 24 * time.Hour)
			require.NoError(t, s.Router.Store().Clean(t.Context(), "test", store.Retention{}))
		}
		registerCheckout(s.Router)
		stock := new(tap).listen(s.Router, "stock.reserve")
		routertest.Deliver(s.Harness, Placed, order)
		first := stock.take()[0]
		answer(s.Harness, first, "refused")

		routertest.Deliver(s.Harness, Placed, order)
		s.RequireNoPoison()
		routertest.Deliver(s.Harness, Placed, Order{ID: "A", Cents: 1})
		entry := s.RequirePoison("checkout.order.placed", `the id "A" is in use`)
		require.Empty(t, stock.take())

		clean()
		require.NoError(t, s.Router.Poison().Replay(t.Context(), entry.ID))
		s.require("checkout", admin.SagaRunning)
		answer(s.Harness, first, "done") // not the new instance's reply
		s.RequirePoison("checkout", "has expired")
		require.Equal(t, "reserve", s.require("checkout", admin.SagaRunning).Step)

		clean()
		s.require("checkout", admin.SagaStuck) // only an ended instance expires
	})
}

func TestBadMessagesArePoison(t *testing.T) {
	s := onSQLite(t)
	s.withCheckout()
	routertest.Deliver(s.Harness, Placed, Order{})
	s.RequirePoison("checkout.order.placed", "an id of 0 bytes")
	routertest.Deliver(s.Harness, Placed, Order{ID: strings.Repeat("x", 256)})
	s.RequirePoison("checkout.order.placed", "an id of 256 bytes")

	reserve, replies := router.NewTopic[Order]("stock.reserve"), router.NewTopic[Order]("saga.test.checkout")
	call := outbox.Metadata("millrace_saga_call", "id=A&name=reserve&token=t&undo=0")
	routertest.Deliver(s.Harness, reserve, order)
	s.RequirePoison("reserve", "which no saga wrote")
	routertest.Deliver(s.Harness, reserve, order, call, outbox.Metadata("millrace_saga_reply_to", "order.paid"))
	s.RequirePoison("reserve", "not the topic of a saga")
	routertest.Deliver(s.Harness, replies, order, call)
	s.RequirePoison("checkout", "a reply says done or refused")
	s.requireLedger()

	odd := Order{ID: "'\x00/&=% 订单"}
	routertest.Deliver(s.Harness, Placed, odd)
	routertest.RequirePublished(s.Harness, Confirmed, odd)
}

func TestRunReportsMistakesInASaga(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "sqlite")
	r, err := router.New(t.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: db.Driver}}, db.Open(t))
	require.NoError(t, err)
	checkout, itself := registerCheckout(r), func(c Checkout) Order { return c.Order }
	saga.Step(checkout, Ship, time.Hour, itself)
	saga.Step(checkout, saga.NewAction("wrap", Placed, Paid), 0, itself)
	saga.Step(checkout, saga.NewAction("same", Placed, Placed), time.Hour, itself)
	saga.OnDone(checkout, saga.NewAction("absent", Placed, Paid), nil)
	saga.On(checkout, Paid, nil, nil)
	checkout.OnUndone(func(context.Context, *saga.Instance[Checkout]) error { return nil })
	checkout.Version(0)
	nothing := func(context.Context, *saga.Instance[Checkout], Order) error { return nil }
	both := saga.On(checkout, Repay, byID, nothing)
	both.AfterEnd(nothing)
	both.DropAfterEnd()
	Ship.Handle(r, func(context.Context, *sql.Tx, *Order) error { return nil }, nil)

	err = r.Run(testenv.Patience(t))
	for _, want := range []string{
		"step ship is declared twice", "step wrap: the deadline is 0s", "for both its command and its undo", `there is no step "absent"`,
		"topic order.paid: a function is nil", "OnUndone is declared twice", "version 0", `action "ship": a function is nil`, "both AfterEnd and DropAfterEnd",
	} {
		require.ErrorContains(t, err, want)
	}
}
