package monitoring_test

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"

	"github.com/millrace-go/millrace/examples/monitoring"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestMetricsReachOpenTelemetry(t *testing.T) {
	h, paid := routertest.New(t, router.Config{}), router.NewTopic[int]("paid")
	paid.HandleExternal(h.Router, "receipt", func(context.Context, int) error { return nil })
	var out bytes.Buffer
	exporter, err := stdoutmetric.New(stdoutmetric.WithWriter(&out))
	require.NoError(t, err)
	provider := monitoring.NewMeterProvider(h.Router, exporter)
	routertest.Deliver(h, paid, 1)
	routertest.Deliver(h, paid, 2)
	require.NoError(t, provider.Shutdown(t.Context()))

	type point struct{ Value, Count float64 }
	var exported struct {
		ScopeMetrics []struct {
			Metrics []struct {
				Name string
				Data struct{ DataPoints []point }
			}
		}
	}
	require.NoError(t, json.Unmarshal(out.Bytes(), &exported))
	points := map[string][]point{}
	for _, scope := range exported.ScopeMetrics {
		for _, metric := range scope.Metrics {
			points[metric.Name] = metric.Data.DataPoints
		}
	}
	require.Equal(t, []point{{Value: 2}}, points["millrace_consumed_total"])
	require.Equal(t, []point{{Count: 2}}, points["millrace_handle_duration_seconds"])
	require.Equal(t, []point{{Value: 1}}, points["millrace_database_up"])
}
