package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

func get(h http.Handler, path string) string {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
	return answer.Body.String()
}

func ExampleRouter_Collector() {
	a := newApp()
	r, mux := a.Router, http.NewServeMux()

	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Collector())
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	a.commit(func(ctx context.Context, tx *sql.Tx) error { return Paid.Publish(ctx, r, tx, Order{ID: "1"}) })
	for line := range strings.Lines(get(mux, "/metrics")) {
		if strings.HasPrefix(line, "millrace_outbox_backlog") {
			fmt.Print(line)
		}
	}

	a.print(0)
	// Output: millrace_outbox_backlog{service="shop"} 1
}

func ExampleRouter_Readiness() {
	a := newApp()
	r, mux := a.Router, http.NewServeMux()
	Paid.HandleExternal(r, "receipt", func(context.Context, Order) error { return nil })

	mux.Handle("/livez", r.Liveness())
	mux.Handle("/readyz", r.Readiness())

	fmt.Print(get(mux, "/livez"), get(mux, "/readyz"))
	a.print(0)
	// Output:
	// alive
	// the router has not started yet
}

// The router finds OpenTelemetry's global provider, even one that is set after [router.New].
func Example_tracing() {
	a, exporter := newApp(), tracetest.NewInMemoryExporter()
	r := a.Router

	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)

	Paid.HandleExternal(r, "receipt", func(_ context.Context, o Order) error {
		a.said <- "send a receipt for " + o.ID
		return nil
	})
	a.commit(func(ctx context.Context, tx *sql.Tx) error { return Paid.Publish(ctx, r, tx, Order{ID: "1"}) })
	a.print(1)

	must(provider.ForceFlush(context.Background()))
	var names []string
	for _, span := range exporter.GetSpans() {
		names = append(names, span.Name)
	}
	slices.Sort(names)
	fmt.Println(strings.Join(names, ", "))
	must(provider.Shutdown(context.Background()))
	// Output:
	// send a receipt for 1
	// create order.paid, process order.paid, send order.paid
}
