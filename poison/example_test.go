package poison_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "poison")
	check(err)
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "app.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	check(err)
	defer db.Close()
	st, err := store.New(ctx, db, store.Config{Driver: "sqlite"})
	check(err)
	dead, err := poison.New(st, "shop")
	check(err)

	// The Poison middleware does this when a handler has used up its attempts.
	msg := message.NewMessage("PAID:42", []byte(`{"quantity":-1}`))
	check(dead.Add(ctx, poison.Failure{Handler: "inventory", Topic: "order.paid", Message: msg, Error: "bad quantity"}))

	entries, err := dead.List(ctx, poison.Filter{Handler: "inventory", Error: "quantity"})
	check(err)
	for _, entry := range entries {
		check(dead.ReplayCorrected(ctx, entry.ID, []byte(`{"quantity":1}`)))
		after, err := dead.Get(ctx, entry.ID)
		check(err)
		fmt.Println(after.MessageID, after.State, string(after.Message.Payload), "as", string(after.Corrected))
	}
	// Output: PAID:42 replayed {"quantity":-1} as {"quantity":1}
}
