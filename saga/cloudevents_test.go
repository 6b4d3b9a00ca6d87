package saga_test

import (
	"context"
	"database/sql"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

func TestASagaRunsOnCloudEvents(t *testing.T) {
	t.Parallel()
	for _, structured := range []bool{false, true} {
		topic := func(name string) router.Topic[int] {
			return router.NewTopic[int](name).WithCloudEvents(router.CloudEvents{Source: "/shop", Structured: structured})
		}
		h, double := routertest.New(t, router.Config{}), saga.NewAction("double", topic("double"), topic("halve"))
		sg, request := saga.New[int](h.Router, "sum"), router.NewRequest[int](topic("start"))
		saga.Start(sg, topic("start"), strconv.Itoa, func(_ context.Context, s *saga.Instance[int], n int) error {
			s.State = n
			return nil
		})
		saga.Step(sg, double, time.Minute, func(n int) int { return n })
		saga.OnDone(sg, double, func(_ context.Context, s *saga.Instance[int], done int) error {
			s.State = done
			return nil
		})
		saga.Answer(sg, request, func(n int) int { return n })
		double.Handle(h.Router, func(_ context.Context, _ *sql.Tx, n *int) error {
			*n *= 2
			return nil
		}, func(context.Context, *sql.Tx, int) error { return nil })
		h.Router.ReceiveAnswers()
		h.RunUntilIdle()

		got, err := request.Ask(testenv.Patience(t), h.Router, "id", 21)
		require.NoError(t, err)
		require.Equal(t, 42, got)
	}
}
