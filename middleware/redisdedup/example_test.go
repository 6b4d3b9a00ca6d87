package redisdedup_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/middleware/redisdedup"
	"github.com/millrace-go/millrace/store"
)

// The cache only saves work: with no Redis at all, the inbox still drops the duplicate.
func ExampleCache() {
	client := redis.NewClient(&redis.Options{ContextTimeoutEnabled: true})
	check(client.Close()) // so every call fails
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	check(err)
	defer db.Close()
	st, err := store.New(context.Background(), db, store.Config{Driver: "sqlite"})
	check(err)

	inbox, err := middleware.NewInbox(st, middleware.InboxConfig{})
	check(err)
	deduper, err := redisdedup.Cache(client, inbox, redisdedup.Config{})
	check(err)

	deliverTwice(deduper, "ORDER:1")
	// Output:
	// handled
	// dropped a duplicate
}

func deliverTwice(deduper middleware.Deduper, id string) {
	dedup, err := middleware.Dedup(middleware.DedupConfig{
		Deduper: deduper, Service: "shop", Handler: "sms", Topic: "order.paid",
		OnDuplicate: func(*message.Message) { fmt.Println("dropped a duplicate") },
	})
	check(err)
	handle := dedup(func(*message.Message) ([]*message.Message, error) {
		fmt.Println("handled")
		return nil, nil
	})
	for range 2 {
		_, err := handle(message.NewMessage(id, nil))
		check(err)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
