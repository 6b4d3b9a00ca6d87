package router_test

import (
	"context"
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestRunnableLeavesOutWhatMoreInstancesCannotDo(t *testing.T) {
	t.Parallel()
	h, paid := routertest.New(t, router.Config{}), router.NewTopic[int]("paid")
	registry := prometheus.NewRegistry()
	registry.MustRegister(h.Router.Collector())
	gauges := func(name string) map[string]float64 {
		families, err := registry.Gather()
		require.NoError(t, err)
		byHandler := map[string]float64{}
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if family.GetName() == name {
					byHandler[m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue()
				}
			}
		}
		return byHandler
	}
	paid.HandleExternal(h.Router, "held", func(context.Context, int) error { return middleware.Permanent(errors.New("no")) }, router.Ordered())
	paid.HandleExternal(h.Router, "outage", func(context.Context, int) error { return middleware.Outage(errors.New("down")) })
	paid.HandleExternal(h.Router, "paused", func(context.Context, int) error { return nil })
	slow := router.NewTopic[int]("slow")
	slow.HandleExternal(h.Router, "slow", func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() })
	h.RunUntilIdle()
	require.NoError(t, h.Router.Admin().Pause(t.Context(), "paused"))
	for n := range 3 {
		routertest.Deliver(h, paid, n, outbox.Key("k"))
	}
	for n := range 3 {
		_, err := slow.Send(t.Context(), h.Router, n)
		require.NoError(t, err)
	}

	testenv.Eventually(t, "the slow handler's work", func() bool { return gauges("millrace_handler_runnable")["slow"] == 3 })
	require.Equal(t, map[string]float64{"held": 2, "outage": 3, "paused": 3, "slow": 3}, gauges("millrace_handler_backlog"))
	require.Equal(t, map[string]float64{"held": 0, "outage": 0, "paused": 0, "slow": 3}, gauges("millrace_handler_runnable"))
}
