package routertest_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestUnpaidOrderIsOverdue(t *testing.T) {
	h := routertest.New(t, router.Config{})
	register(h.Router)

	routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 2})
	routertest.RequirePublished(h, Overdue) // nothing yet

	h.Advance(31 * time.Minute)
	routertest.RequirePublished(h, Overdue, Order{ID: "A", Quantity: 2})
	h.RequireNoPoison()
}

func TestClockIsExactOnEveryDatabase(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		h := routertest.NewOn(t, database.Open(t), router.Config{Database: router.DatabaseConfig{Driver: database.Driver}})
		register(h.Router)
		start := h.Now()
		routertest.Deliver(h, Placed, Order{"A", 1})
		require.Equal(t, start, h.Now())

		h.Advance(30*time.Minute - time.Millisecond)
		routertest.RequirePublished(h, Overdue)
		h.Advance(time.Millisecond)
		routertest.RequirePublished(h, Overdue, Order{"A", 1})
		require.WithinDuration(t, start.Add(30*time.Minute), h.Now(), time.Millisecond)
	})
}

func TestRetriesAndReplay(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	calls, failure := 0, errors.New("no signal")
	Placed.HandleExternal(h.Router, "sms", func(context.Context, Order) error {
		calls++
		return failure
	})

	routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 1})
	require.Equal(t, 3, calls) // the early attempts
	h.Advance(15 * time.Minute)
	require.Equal(t, 6, calls) // and the three later ones
	entry := h.RequirePoison("sms", "no signal")

	failure = nil
	require.NoError(t, h.Router.Poison().Replay(t.Context(), entry.ID))
	h.RunUntilIdle()
	require.Equal(t, 7, calls)
	h.RequireNoPoison()
}

func TestServiceConfigNeitherSleepsNorConnects(t *testing.T) {
	t.Parallel()
	slow := router.RetryConfig{Attempts: 4, Initial: time.Hour, Max: 2 * time.Hour, Later: []time.Duration{}}
	cfg := router.Config{
		Service: "shop", Retry: slow, Handlers: map[string]router.HandlerConfig{"sms": {Retry: slow}},
		Database: router.DatabaseConfig{Driver: "mysql", SkipMigrations: true}, Transport: router.TransportConfig{Kind: "amqp"},
	}
	h := routertest.New(t, cfg)
	var attempt int
	Placed.HandleExternal(h.Router, "sms", func(ctx context.Context, _ Order) error {
		if attempt = router.Message(ctx).Attempt; attempt == 3 {
			return middleware.RetryAfter(errors.New("too many texts"), time.Minute)
		}
		return errors.New("no signal")
	})
	routertest.Deliver(h, Placed, Order{})
	require.Equal(t, 3, attempt)
	h.Advance(time.Minute)
	require.Equal(t, 4, attempt)
	h.RequirePoison("sms", "no signal")
	require.Equal(t, slow, cfg.Handlers["sms"].Retry, "the caller's config has changed")
}

func TestPreparedMessageIsCheckedOnTheClock(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	answers := []outbox.Decision{outbox.Unknown, outbox.Commit}
	Placed.Check(h.Router, func(context.Context, outbox.Prepared, Order) (answer outbox.Decision, _ error) {
		answer, answers = answers[0], answers[1:]
		return answer, nil
	})
	_, err := Placed.Prepare(t.Context(), h.Router, Order{"A", 1})
	require.NoError(t, err)

	h.Advance(35 * time.Second)
	routertest.RequirePublished(h, Placed)
	h.Advance(time.Second)
	routertest.RequirePublished(h, Placed, Order{"A", 1})
}

func TestIdleWithAHeldKeyAndAfterACompensation(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	var handled []string
	refuseEmpty := func(o Order) error {
		if o.Quantity == 0 {
			return middleware.Permanent(errors.New("empty"))
		}
		return nil
	}
	Placed.HandleExternal(h.Router, "ordered", func(_ context.Context, o Order) error {
		handled = append(handled, o.ID)
		return refuseEmpty(o)
	}, router.Ordered())
	Placed.HandleExternal(h.Router, "undone", func(_ context.Context, o Order) error { return refuseEmpty(o) },
		Placed.Compensate(func(ctx context.Context, tx *sql.Tx, o Order, _ poison.Entry) error {
			return Overdue.Publish(ctx, h.Router, tx, o)
		}))

	routertest.Deliver(h, Placed, Order{"A", 0}, outbox.Key("k"))
	routertest.RequirePublished(h, Overdue, Order{"A", 0})
	routertest.Deliver(h, Placed, Order{"B", 1}, outbox.Key("k"))
	h.Advance(time.Hour)
	require.Equal(t, []string{"A"}, handled)

	require.NoError(t, h.Router.Poison().Discard(t.Context(), h.RequirePoison("ordered", "empty").ID))
	h.RunUntilIdle()
	require.Equal(t, []string{"A", "B"}, handled)
}

func TestIdleOnlyAtTheEndOfALongChain(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	countdown := router.NewTopic[int]("countdown")
	countdown.Handle(h.Router, "next", func(ctx context.Context, tx *sql.Tx, n int) error {
		if n == 0 {
			return nil
		}
		return countdown.Publish(ctx, h.Router, tx, n-1)
	})
	routertest.Deliver(h, countdown, 10)
	require.Equal(t, []int{9, 8, 7, 6, 5, 4, 3, 2, 1, 0}, routertest.Published(h, countdown))
}
