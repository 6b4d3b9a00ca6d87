package store_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/store"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()

	st, err := store.New(ctx, db, store.Config{Driver: "sqlite"})
	if err != nil {
		log.Panic(err)
	}
	pending, err := store.Pending(ctx, db, "sqlite")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("pending migrations:", len(pending))

	if err := st.Clean(ctx, "shop", store.Retention{History: 48 * time.Hour}); err != nil {
		log.Panic(err)
	}
	// Output: pending migrations: 0
}

func ExampleMigrations() {
	steps, err := store.Migrations("postgres")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(steps[0].Version, steps[0].Name)
	// Output: 1 001_core.sql
}
