package middleware_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/store"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func openDatabase(ctx context.Context) (db *sql.DB, st *store.Store, closeDB func()) {
	dir := must(os.MkdirTemp("", "shop"))
	db = must(sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate"))
	must(db.ExecContext(ctx, "CREATE TABLE shipments (id TEXT NOT NULL)"))
	return db, must(store.New(ctx, db, store.Config{Driver: "sqlite"})), func() { check(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

// waitingPubSub returns from Publish once the message is acked.
func waitingPubSub() *gochannel.GoChannel {
	return gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
}

// background runs a router until stop is called.
func background(ctx context.Context, router *message.Router) (stop func()) {
	ran := make(chan error)
	go func() { ran <- router.Run(ctx) }()
	<-router.Running()
	return func() { check(errors.Join(router.Close(), <-ran)) }
}
