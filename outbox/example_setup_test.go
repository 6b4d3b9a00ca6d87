package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/store"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// openDatabase returns a new SQLite database with a payments table.
func openDatabase(ctx context.Context) (db *sql.DB, st *store.Store, closeDB func()) {
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	db, err = sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	check(err)
	_, err = db.ExecContext(ctx, "CREATE TABLE payments (id TEXT PRIMARY KEY)")
	check(err)
	st, err = store.New(ctx, db, store.Config{Driver: "sqlite"})
	check(err)
	return db, st, func() { check(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

func subscribe(ctx context.Context, st *store.Store, topic string) (*sqlbackend.Backend, <-chan *message.Message) {
	transport, err := sqlbackend.New(ctx, st, sqlbackend.Config{})
	check(err)
	received, err := transport.Subscribe(ctx, topic)
	check(err)
	return transport, received
}

// background runs a loop until stop is called.
func background(ctx context.Context, loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { check(loop(ctx)) })
	return func() { cancel(); running.Wait() }
}
