package routertest_test

import (
	"context"
	"database/sql"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestSlowHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"export": {Timeout: time.Hour}}})
		Placed.HandleExternal(h.Router, "export", func(context.Context, Order) error {
			time.Sleep(10 * time.Minute)
			return nil
		})

		began := time.Now()
		routertest.Deliver(h, Placed, Order{ID: "A", Quantity: 1})
		require.Equal(t, 10*time.Minute, time.Since(began).Round(time.Minute))
		h.RequireNoPoison()
	})
}

func TestOtherHandlersWaitForASleepingTransaction(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"export": {Timeout: time.Hour}}})
		register(h.Router)
		var exports, texts int
		Placed.Handle(h.Router, "export", func(context.Context, *sql.Tx, Order) error {
			exports++
			time.Sleep(10 * time.Minute)
			return nil
		})
		Placed.HandleExternal(h.Router, "sms", func(context.Context, Order) error {
			texts++
			time.Sleep(time.Second)
			return nil
		})

		routertest.Deliver(h, Placed, Order{"A", 1})
		h.Duplicate()
		routertest.RequirePublished(h, Overdue)
		h.Advance(30 * time.Minute)
		routertest.RequirePublished(h, Overdue, Order{"A", 1})
		h.RequireNoPoison()
		require.Equal(t, []int{1, 1}, []int{exports, texts})
	})
}

func TestBatchesAndRequestsSleepInVirtualTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		slow := router.HandlerConfig{Timeout: time.Hour}
		h := routertest.New(t, router.Config{Handlers: map[string]router.HandlerConfig{"batch": slow, "request": slow}})
		ask := router.NewRequest[int](Overdue)
		h.Router.ReceiveAnswers()
		Placed.HandleBatch(h.Router, "batch", func(context.Context, *sql.Tx, []Order) error { time.Sleep(time.Minute); return nil })
		ask.HandleExternal(h.Router, "request", func(context.Context, Order) (int, error) { time.Sleep(time.Minute); return 7, nil })

		began := time.Now()
		routertest.Deliver(h, Placed, Order{"A", 1})
		answer, err := ask.Ask(t.Context(), h.Router, "1", Order{"A", 1})
		require.NoError(t, err)
		require.Equal(t, 7, answer)
		require.Equal(t, 2*time.Minute, time.Since(began).Round(time.Minute))
	})
}

func TestTimeoutsPassInVirtualTime(t *testing.T) {
	t.Parallel()
	for name, wait := range map[string]func(context.Context){
		"deadline exceeded":              func(ctx context.Context) { <-ctx.Done() },
		"kept running after its timeout": func(context.Context) { time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := routertest.New(t, router.Config{})
				Placed.Handle(h.Router, "export", func(ctx context.Context, _ *sql.Tx, _ Order) error {
					wait(ctx)
					return ctx.Err()
				})
				routertest.Deliver(h, Placed, Order{"A", 1})
				h.Advance(time.Hour)
				h.RequirePoison("export", name)
			})
		})
	}
}

func TestBlockedHandlerFailsInVirtualTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		failure := failureOf(func(t testing.TB) {
			h, never := routertest.New(t, router.Config{}), make(chan struct{})
			defer close(never)
			h.SetLongestSleep(2 * time.Minute)
			Placed.HandleExternal(h.Router, "stuck", func(context.Context, Order) error { <-never; return nil })
			routertest.Deliver(h, Placed, Order{"A", 1})
		})
		require.Contains(t, failure, "still running after 2m0s of virtual time")
		require.Contains(t, failure, `running: handler "stuck"`)

		require.Contains(t, failureOf(func(t testing.TB) {
			routertest.NewOn(t, nil, router.Config{Database: router.DatabaseConfig{Driver: "postgres"}})
		}), "under synctest, use New")
	})
}
