package main

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace-go/millrace/router"
)

func monitoring(r *router.Router) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Collector())

	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/livez", r.Liveness())
	mux.Handle("/readyz", r.Readiness())
	return mux
}

// serve runs the router until ctx ends. The probes answer until its last handler has finished.
func serve(ctx context.Context, r *router.Router, listener net.Listener) error {
	server := &http.Server{Handler: monitoring(r), ReadHeaderTimeout: 5 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // if it fails, so does the liveness probe
	return r.Run(ctx)
}
