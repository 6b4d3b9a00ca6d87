package admin_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// Find what a bug has poisoned, and replay it once the fix is deployed.
func Example() {
	if err := afterABug(replayLedger); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 3 at ledger: order # has no currency
	// replayed 3
	// alice: replay of 3 messages
}

func replayLedger(ctx context.Context, st *store.Store) error {
	ops, err := admin.New(ctx, st, admin.Config{Service: "shop"}) // or r.Admin(), given a router
	if err != nil {
		return err
	}
	groups, err := ops.Groups(ctx, admin.Selection{})
	if err != nil {
		return err
	}
	for _, group := range groups {
		fmt.Printf("%d at %s: %s\n", group.Count, group.Handler, group.Pattern)
		result, err := ops.As("alice").Replay(ctx, admin.Selection{Group: group.ID}, admin.Bulk{Rate: 100})
		if err != nil {
			return err
		}
		fmt.Println("replayed", result.Done)
	}

	actions, err := ops.Audit(ctx, 0, 10)
	for _, action := range actions {
		fmt.Printf("%s: %s of %d messages\n", action.Actor, action.Action, action.Messages)
	}
	return err
}

// afterABug calls run with a database that has three poison messages.
func afterABug(run func(context.Context, *store.Store) error) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "millrace")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, "shop.db")}}
	db, err := cfg.Database.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	r, err := router.New(ctx, cfg, db)
	if err != nil {
		return err
	}
	defer r.Close()
	for _, id := range []string{"17", "18", "19"} {
		failure := poison.Failure{Handler: "ledger", Topic: "order.paid", Message: message.NewMessage(id, nil), Error: "order " + id + " has no currency"}
		if err := r.Poison().Add(ctx, failure); err != nil {
			return err
		}
	}
	return run(ctx, r.Store())
}
