package routertest_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

// Promise: Deadlines.
func TestAWaitingMessageBecomesPoisonAtItsDeadline(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		h := routertest.NewOn(t, database.Open(t), router.Config{Database: router.DatabaseConfig{Driver: database.Driver}})
		failures := map[string]error{"fails": errors.New("declined"), "waits": middleware.NotNow(nil, time.Hour)}
		for name, err := range failures {
			Placed.HandleExternal(h.Router, name, func(context.Context, Order) error { return err })
		}
		h.Advance(24 * time.Hour) // the deadline counts from the test's clock
		routertest.Deliver(h, Placed, Order{ID: "A"}, outbox.DeadlineAfter(time.Minute))

		h.Advance(time.Minute - time.Second)
		h.RequireNoPoison()
		h.Advance(time.Second)
		for name := range failures {
			assert.Equal(t, poison.PastDeadline, h.RequirePoison(name, "deadline has passed").Reason)
		}
	})
}

// Promise: Deadlines.
func TestALateCopyOfAHandledMessageIsOnlyADuplicate(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	var deadlines []time.Time
	Placed.Handle(h.Router, "stock", func(ctx context.Context, _ *sql.Tx, _ Order) error {
		deadlines = append(deadlines, router.Message(ctx).Deadline)
		return nil
	})
	deadline := h.Now().Add(time.Minute).UTC()
	routertest.Deliver(h, Placed, Order{ID: "A"}, outbox.Deadline(deadline))
	h.Advance(time.Hour)
	h.Duplicate()

	h.RequireNoPoison()
	assert.Equal(t, []time.Time{deadline}, deadlines)
}

// Promise: Deadlines.
func TestAReplayDoesNotLiftADeadline(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	Placed.Handle(h.Router, "stock", func(context.Context, *sql.Tx, Order) error {
		t.Error("the handler ran")
		return nil
	})
	routertest.Deliver(h, Placed, Order{ID: "A"}, outbox.DeadlineAfter(0))
	first := h.RequirePoison("stock", "deadline has passed")
	require.NoError(t, h.Router.Poison().Replay(t.Context(), first.ID))
	assert.NotEqual(t, first.ID, h.RequirePoison("stock", "deadline has passed").ID)
}

func TestAPreparedMessagesDeadlineCountsFromItsPreparation(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{Prepared: router.PreparedConfig{FirstCheck: time.Hour}})
	Placed.Handle(h.Router, "stock", func(context.Context, *sql.Tx, Order) error { return nil })
	p, err := Placed.Prepare(t.Context(), h.Router, Order{ID: "A"}, outbox.DeadlineAfter(time.Minute))
	require.NoError(t, err)
	h.Advance(time.Minute)
	require.NoError(t, Placed.Settle(t.Context(), h.Router, p.ID, outbox.Commit))
	h.RequirePoison("stock", "deadline has passed")
}

func TestALateMessageDoesNotUseABreakersProbe(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"gateway": {Breaker: router.BreakerConfig{Failures: 1, Probe: time.Minute}}}})
	down, handled := true, 0
	Placed.HandleExternal(h.Router, "gateway", func(context.Context, Order) error {
		if down {
			return middleware.Outage(errors.New("down"))
		}
		handled++
		return nil
	})
	for range 3 {
		routertest.Deliver(h, Placed, Order{}, outbox.DeadlineAfter(time.Second))
	}
	h.Advance(2 * time.Second)
	routertest.Deliver(h, Placed, Order{})
	down = false

	h.Advance(time.Minute)
	assert.Equal(t, 1, handled)
}
