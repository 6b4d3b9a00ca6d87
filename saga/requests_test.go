package saga_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
	"github.com/millrace-go/millrace/store"
)

var giveUp = admin.SagaRequest{Action: admin.SagaGiveUp}

func fire(timer string) admin.SagaRequest {
	return admin.SagaRequest{Action: admin.SagaFireTimer, Name: timer}
}

// ask makes a request of instance A.
func (s *shop) ask(name string, r admin.SagaRequest) error {
	return s.admin.As("alice").AskSaga(s.t.Context(), name, order.ID, r)
}

// hold pauses a handler as an operator does, and waits for a whole poll, from which the handler learns that.
func (s *shop) hold(handler string) (resume func()) {
	require.NoError(s.t, s.admin.Pause(s.t.Context(), handler))
	var polls atomic.Int32
	defer instance.Of(s.Router.Store()).Watch(&instance.Watch{
		Name: "test", Wake: func() {}, Eager: func() bool { return true }, Ask: instance.Always("1", func(int64) { polls.Add(1) }),
	})()
	testenv.Eventually(s.t, "two polls", func() bool { return polls.Load() >= 2 })
	return func() {
		require.NoError(s.t, s.admin.Resume(s.t.Context(), handler))
		s.RunUntilIdle()
	}
}

func (s *shop) requests() (actions []string) {
	done, err := s.admin.Audit(s.t.Context(), 0, 0)
	require.NoError(s.t, err)
	for _, a := range done {
		if a.Actor == "alice" {
			actions = append(actions, a.Action)
		}
	}
	return actions
}

func notesOf(d admin.SagaDetail) string { return fmt.Sprint(d.Messages) }

// stickAtRefund leaves instance A stuck, because its shipping and its refund are refused.
func (s *shop) stickAtRefund(opts ...outbox.Option) {
	s.withCheckout()
	s.refusals.Store("ship", true)
	s.refusals.Store("refund R-1", true)
	s.RunUntilIdle()
	_, err := Placed.Send(s.t.Context(), s.Router, order, opts...)
	require.NoError(s.t, err)
	s.require("checkout", admin.SagaStuck)
}

func TestGivingUpUndoesWhatWasDone(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.withCheckout()
		resume := s.pause("ship")
		routertest.Deliver(s.Harness, Placed, order)
		require.ErrorContains(t, s.ask("checkout", admin.SagaRequest{Action: admin.SagaGiveUp, Name: "charge"}), `is at step "ship"`)
		require.ErrorIs(t, s.ask("checkout", admin.SagaRequest{Action: "finish"}), admin.ErrRefused)

		require.NoError(t, s.ask("checkout", giveUp))
		require.Contains(t, notesOf(s.require("checkout", admin.SagaUndone)), "given up by alice")
		routertest.RequirePublished(s.Harness, Failed, "A: an operator gave it up")
		resume()
		s.requireLedger("reserve", "charge", "refund R-1", "release")
		require.ErrorContains(t, s.ask("checkout", giveUp), "is undone, and not running")
		require.Equal(t, []string{"give_up"}, s.requests())
		require.Zero(t, s.timerRows("checkout"))
	})
}

func TestAWaitingRequestShowsAndKeepsOthersOut(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.stickAtRefund()
		s.refusals.Delete("refund R-1")
		resume := s.hold("checkout")

		var accepted atomic.Int32
		var clicks sync.WaitGroup
		for range 4 {
			clicks.Go(func() {
				changed, err := s.admin.As("alice").Changed(func(a *admin.Admin) error { return a.RetryUndo(t.Context(), "checkout", "A", "charge") })
				if assert.NoError(t, err) && changed {
					accepted.Add(1)
				}
			})
		}
		clicks.Wait()
		require.EqualValues(t, 1, accepted.Load())
		err := s.ask("checkout", admin.SagaRequest{Action: admin.SagaMarkUndone})
		require.ErrorIs(t, err, admin.ErrRefused)
		require.ErrorContains(t, err, "has a request from alice to retry the undo of charge, which still waits")
		require.Regexp(t, "alice asked to retry the undo of charge at .* waits for handler checkout", s.require("checkout", admin.SagaStuck).Request)

		resume()
		require.Empty(t, s.require("checkout", admin.SagaUndone).Request)
		s.requireLedger("reserve", "charge", "refund R-1", "release")
		require.Equal(t, []string{"retry_undo"}, s.requests())
	})
}

func TestNoMessageOvertakesAnAcceptedRequest(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		registerInvoice(s.Router, time.Hour)
		routertest.Deliver(s.Harness, Placed, order)
		resume := s.hold("invoice")
		require.NoError(t, s.ask("invoice", giveUp))
		routertest.Deliver(s.Harness, Paid, order)
		s.require("invoice", admin.SagaUndone)

		resume()
		s.Advance(2 * time.Hour)
		routertest.RequirePublished(s.Harness, Repay, order)
		routertest.RequirePublished(s.Harness, Confirmed)
		routertest.RequirePublished(s.Harness, Failed)
		s.RequireNoPoison()
	})
}

func TestAGiveUpThatRacesAPaymentCountsOrIsRefused(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		registerInvoice(s.Router, time.Hour)
		var orders []Order
		for i := range 20 {
			orders = append(orders, Order{ID: fmt.Sprint(i)})
		}
		publishAll(s, []router.Topic[Order]{Placed}, orders...)
		want := make([]admin.SagaStatus, len(orders))
		var racing sync.WaitGroup
		for i, o := range orders {
			racing.Go(func() {
				_, err := Paid.Send(t.Context(), s.Router, o)
				assert.NoError(t, err)
				time.Sleep(time.Duration(i) * 5 * time.Millisecond) // either side may win
				want[i] = admin.SagaUndone
				if err := s.admin.AskSaga(t.Context(), "invoice", o.ID, giveUp); err != nil && assert.ErrorIs(t, err, admin.ErrRefused) {
					want[i] = admin.SagaCompleted
				}
			})
		}
		racing.Wait()
		s.RunUntilIdle()
		for i, o := range orders {
			d, err := s.admin.Saga(t.Context(), "invoice", o.ID)
			require.NoError(t, err)
			require.Equal(t, want[i], d.Status, notesOf(d))
		}
		require.Len(t, append(routertest.Published(s.Harness, Repay), routertest.Published(s.Harness, Confirmed)...), len(orders))
	})
}

// reminding declares a saga whose timer sets itself again, and fails while broken is set.
func reminding(s *shop, broken *atomic.Bool) *saga.Saga[Order] {
	sg := saga.New[Order](s.Router, "reminder")
	saga.Start(sg, Placed, byID, func(_ context.Context, i *saga.Instance[Order], _ Order) error {
		i.SetTimer("remind", time.Hour)
		return nil
	})
	sg.OnTimer("remind", func(ctx context.Context, i *saga.Instance[Order]) error {
		if i.SetTimer("remind", time.Hour); broken.Load() {
			return middleware.Permanent(errors.New("no template"))
		}
		return s.book(ctx, i.Tx, "reminder")
	})
	return sg
}

func TestAFiredTimerRunsOnce(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		reminding(s, new(atomic.Bool))
		routertest.Deliver(s.Harness, Placed, order)
		click := fire("remind")
		click.Seen = s.require("reminder", admin.SagaRunning).UpdatedAt
		s.Advance(time.Minute)
		require.ErrorContains(t, s.ask("reminder", fire("remnid")), `it has ["remind"]`)
		require.ErrorContains(t, s.ask("reminder", fire("")), "name the timer")

		require.NoError(t, s.ask("reminder", click))
		require.Contains(t, notesOf(s.require("reminder", admin.SagaRunning)), "timer: remind, fired by alice")
		require.ErrorContains(t, s.ask("reminder", click), "has changed meanwhile")
		s.Advance(59*time.Minute + 30*time.Second)
		s.requireLedger("reminder")
		require.EqualValues(t, 1, s.timerRows("reminder"))
	})
}

func TestAFiredTimerThatIsOvertakenSaysSo(t *testing.T) {
	s := onSQLite(t)
	registerInvoice(s.Router, time.Hour)
	routertest.Deliver(s.Harness, Placed, order)
	resume := s.hold("invoice")
	require.NoError(t, s.ask("invoice", fire("unpaid")))
	routertest.Deliver(s.Harness, Paid, order)
	resume()
	d := s.require("invoice", admin.SagaCompleted)
	require.Contains(t, notesOf(d), "the request of alice to fire the timer unpaid was not carried out")
	require.Empty(t, d.Request)
	routertest.RequirePublished(s.Harness, Failed)
}

func (s *shop) discardAll() error {
	s.RunUntilIdle()
	result, err := s.admin.Discard(s.t.Context(), admin.Selection{All: true}, admin.Bulk{})
	if err == nil {
		require.Positive(s.t, result.Done)
		require.Equal(s.t, result.Matched, result.Done)
	}
	return err
}

func TestNoDiscardStrandsAnInstance(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var broken atomic.Bool
		broken.Store(true)
		reminding(s, &broken).OnUndone(func(context.Context, *saga.Instance[Order]) error {
			if broken.Load() {
				return middleware.Permanent(errors.New("no template"))
			}
			return nil
		})
		routertest.Deliver(s.Harness, Placed, order)
		s.Advance(time.Hour + time.Second)
		require.ErrorIs(t, s.discardAll(), admin.ErrRefused)
		entries, err := s.admin.Poison(t.Context(), admin.Selection{})
		require.NoError(t, err)
		dead, err := poison.New(s.Router.Store(), s.admin.Service())
		require.NoError(t, err)
		require.ErrorContains(t, dead.Discard(t.Context(), entries[0].ID), "could then wait for ever")

		// A request that fails can be discarded, and then no longer counts.
		require.NoError(t, s.ask("reminder", giveUp))
		require.Contains(t, s.require("reminder", admin.SagaRunning).Request, "has failed in handler reminder")
		require.NoError(t, dead.Discard(t.Context(), entries[0].ID+1))
		require.Empty(t, s.require("reminder", admin.SagaRunning).Request)

		// It can also be replaced.
		require.NoError(t, s.ask("reminder", fire("remind")))
		s.RunUntilIdle()
		broken.Store(false)
		require.NoError(t, s.ask("reminder", giveUp))
		s.require("reminder", admin.SagaUndone)
		require.NoError(t, s.discardAll())
	})
}

func TestATimerCanBeDiscardedIfADeadlineIsLeft(t *testing.T) {
	s := onSQLite(t)
	var broken atomic.Bool
	broken.Store(true)
	saga.Wait(reminding(s, &broken), "payment", 2*time.Hour)
	routertest.Deliver(s.Harness, Placed, order)
	s.Advance(time.Hour + time.Second)
	require.NoError(t, s.discardAll())
	require.Len(t, s.require("reminder", admin.SagaRunning).Timers, 1)
	s.Advance(time.Hour)
	s.require("reminder", admin.SagaUndone)
}

func TestGivingUpLeavesTheStateSealed(t *testing.T) {
	t.Parallel()
	s := runCardShop(t, testenv.NewDatabase(t, "sqlite"), cardTopics())
	routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "A", Number: cardNumber})
	st, err := store.New(t.Context(), s.DB, store.Config{Driver: "sqlite"})
	require.NoError(t, err)
	keyless, err := admin.New(t.Context(), st, admin.Config{Service: s.admin.Service()})
	require.NoError(t, err)
	require.NoError(t, keyless.AskSaga(t.Context(), "payment", "A", giveUp))
	s.Advance(time.Minute) // the other process does not share the clock of the test
	require.True(t, s.require("payment", admin.SagaUndone).Sealed)
	require.Equal(t, []cardPayment{{Order: "A", Number: cardNumber, Receipt: "R-A"}}, s.released)
	routertest.Deliver(s.Harness, cardGiven, cardPayment{Order: "A", Number: cardNumber}) // the sealed record of its start is whole
	s.RequireNoPoison()
}

func TestManyInstancesAreAskedAsAJob(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx, all := t.Context(), admin.SagaFilter{Saga: "invoice"}
		registerInvoice(s.Router, 24*time.Hour)
		publishAll(s, []router.Topic[Order]{Placed}, Order{ID: "a"}, Order{ID: "b"}, Order{ID: "c"}, Order{ID: "paid"})
		_, err := s.admin.AskSagas(ctx, admin.SagaFilter{}, giveUp, admin.Bulk{})
		require.ErrorContains(t, err, "name the saga")
		_, err = s.admin.AskSagas(ctx, all, admin.SagaRequest{Action: admin.SagaMarkUndone}, admin.Bulk{})
		require.ErrorIs(t, err, admin.ErrRefused)

		dry, err := s.admin.AskSagas(ctx, all, fire("unpaid"), admin.Bulk{DryRun: true})
		require.NoError(t, err)
		require.Equal(t, "4 running", dry.Note)
		s.Advance(time.Minute)
		routertest.Deliver(s.Harness, Placed, Order{ID: "new"})
		routertest.Deliver(s.Harness, Paid, Order{ID: "paid"})

		resume := s.hold("invoice")
		var id int64
		request := fire("unpaid")
		request.Seen = time.UnixMicro(dry.Through)
		_, err = s.admin.AskSagas(ctx, all, request, admin.Bulk{Started: func(job int64) { id = job }})
		require.NoError(t, err)
		job, err := s.admin.Job(ctx, id)
		require.NoError(t, err)
		require.Equal(t, "0 carried out, 0 failed, 3 still waiting, handler invoice is paused", job.Words())
		_, err = s.admin.AskSagas(ctx, all, request, admin.Bulk{})
		require.ErrorIs(t, err, admin.ErrRefused, "all have been asked")

		resume()
		job, err = s.admin.Job(ctx, id)
		require.NoError(t, err)
		require.True(t, job.Succeeded(), job.Words())
		require.ElementsMatch(t, []string{"a: not paid in time", "b: not paid in time", "c: not paid in time"}, routertest.Published(s.Harness, Failed))
	})
}

func TestAJourneyShowsRefusalsAndWhatAnOperatorDid(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.stickAtRefund(outbox.ID("placed-1"), outbox.Key("customer-7"))
		fleet, err := admin.NewFleet(s.admin)
		require.NoError(t, err)
		j := fleet.Follow(t.Context(), "placed-1")
		require.Equal(t, "7 consumed, 2 refused", j.Summary)
		require.Len(t, j.Sagas, 1)
		require.Equal(t, admin.SagaStuck, j.Sagas[0].Status)
		var trouble []string
		for _, step := range j.Steps {
			if step.Trouble != "" {
				trouble = append(trouble, fmt.Sprint(step.Topic, ", ", step.Handlers[0].State, ": ", step.Trouble))
			}
		}
		require.Equal(t, []string{"parcel.ship, refused: ship was refused: no ship today", "payment.refund, refused: the undo of charge was refused: no refund R-1 today"}, trouble)

		s.refusals.Delete("refund R-1")
		s.Advance(time.Minute)
		require.NoError(t, s.ask("checkout", admin.SagaRequest{Action: admin.SagaRetryUndo}))
		s.require("checkout", admin.SagaUndone)
		for _, text := range []string{"placed-1", "customer-7", "A"} {
			j = fleet.Follow(t.Context(), text)
			require.Len(t, j.Sagas, 1, text)
			require.Equal(t, admin.SagaUndone, j.Sagas[0].Status, text)
			var refunds, notes []string
			for _, step := range j.Steps {
				if notes = append(notes, step.Note); step.Topic == "payment.refund" {
					refunds = append(refunds, string(step.State)+" "+step.Correlation)
				}
			}
			require.Equal(t, []string{"refused placed-1", "consumed placed-1"}, refunds, text)
			require.Contains(t, notes, "the undo of charge is tried again by alice", text)
		}
	})
}

func TestManyTimersAreNoConcern(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		registerInvoice(s.Router, 24*time.Hour)
		publishAll(s, []router.Topic[Order]{Placed}, Order{ID: "a"}, Order{ID: "b"}, Order{ID: "c"})
		for range 12 {
			s.Stored().Queued().WaitingFor("timer").Double()
		}
		status, err := s.admin.Status(t.Context())
		require.NoError(t, err)
		require.Empty(t, status.Concerns)
		require.Contains(t, status.Notes, "Queue handler/test/invoice is too long to read whole: 2,288 rows were only counted")
		h := status.Handlers[0]
		require.Equal(t, []int64{10_000, 2_288, 0}, []int64{h.Scheduled, h.Unread, h.Retries})
	})
}

func TestGivingUpAnswersThoseWhoWait(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		approval, ctx := registerApproval(s.Router, PlaceOrder, time.Hour), testenv.Patience(t)
		s.Router.ReceiveAnswers()
		s.RunUntilIdle()
		ended := make(chan error, 2)
		go func() { _, err := approval.Await(ctx, order.ID); ended <- err }()
		go func() { _, err := PlaceOrder.Ask(ctx, s.Router, "key-1", order); ended <- err }()
		testenv.Eventually(t, "the instance", func() bool { _, err := s.admin.Saga(ctx, "approval", order.ID); return err == nil })
		require.Empty(t, ended)

		require.NoError(t, s.ask("approval", giveUp))
		s.require("approval", admin.SagaUndone)
		for range 2 {
			require.Equal(t, router.Refusal("an operator gave it up"), testenv.Receive(t, ended))
		}
		require.Equal(t, 1, s.Stored().Sent().On("answers.test").Count())
	})
}
