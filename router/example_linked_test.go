package router_test

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/router"
)

func ExampleWithTransports() {
	ctx := context.Background()
	cfg := router.Config{
		Service:   "shop",
		Database:  router.DatabaseConfig{Driver: "sqlite", DSN: "shop.db"},
		Transport: router.TransportConfig{Kind: "kafka", URL: "kafka://127.0.0.1:9092"},
	}
	db, err := cfg.Database.Open()
	must(err)
	r, err := router.New(ctx, cfg, db, router.WithTransports(kafka.Transport, rocketmq.Transport))
	must(err)
	must(r.Run(ctx))
}

func ExampleConfig_Check() {
	cfg := router.Config{
		Service:   "shop",
		Database:  router.DatabaseConfig{Driver: "sqlite"},
		Transport: router.TransportConfig{Kind: "kafka", URL: "kafka://127.0.0.1:9092", TLS: router.TLSConfig{CA: "ca.pem"}},
	}
	fmt.Println(cfg.Check(kafka.Transport))
	// Output: config: transport: kafka: tls is set, but a kafka:// URL does not use it: write kafkas://
}
