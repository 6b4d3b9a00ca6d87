package router_test

import (
	"fmt"
	"log"

	"github.com/millrace-go/millrace/router"
)

func ExampleLoadConfig() {
	cfg, err := router.LoadConfig("testdata/minimal.yaml")
	if err != nil {
		log.Fatal(err) // every problem, each with its file, line and fix
	}
	cfg.Retry.Attempts = 5 // code can still change any field

	cfg.Redis.URL = "redis://shop:secret@cache:6379"
	fmt.Println(cfg.Service, cfg.Database, cfg.Redis)
	// Output: shop {driver: sqlite, dsn: shop.db} {url: 'redis://shop:xxxxx@cache:6379'}
}
