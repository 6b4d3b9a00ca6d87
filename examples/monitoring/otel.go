// Package monitoring has the manual's recipe for OpenTelemetry metrics, and the tests of its dashboard and its Kubernetes manifests.
package monitoring

import (
	"github.com/prometheus/client_golang/prometheus"
	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/millrace-go/millrace/router"
)

// NewMeterProvider sends the router's metrics to exporter, together with those of your own meters.
func NewMeterProvider(r *router.Router, exporter sdkmetric.Exporter) *sdkmetric.MeterProvider {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Collector())
	producer := bridge.NewMetricProducer(bridge.WithGatherer(registry))
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(producer))))
}
