package sql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill/message"
	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/store"
)

func Example() {
	dir, err := os.MkdirTemp("", "bus")
	check(err)
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", dir+"/bus.db?_pragma=journal_mode(WAL)&_pragma=busy_timeout(10000)&_txlock=immediate")
	check(err)
	defer db.Close()
	ctx := context.Background()

	st, err := store.New(ctx, db, store.Config{Driver: "sqlite"})
	check(err)
	backend, err := sqlbackend.New(ctx, st, sqlbackend.Config{Group: "inventory"})
	check(err)
	defer backend.Close()

	messages, err := backend.Subscribe(ctx, "order.paid")
	check(err)
	check(backend.Publish("order.paid", message.NewMessage("ORDER:1", []byte("paid"))))
	msg := <-messages
	msg.Ack()
	fmt.Println(msg.UUID, string(msg.Payload))

	err = backend.Publish("order.lost", message.NewMessage("ORDER:2", nil))
	fmt.Println(errors.Is(err, backends.ErrUnroutable))
	// Output:
	// ORDER:1 paid
	// true
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
