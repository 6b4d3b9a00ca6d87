package admin_test

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// Open poison is left until an operator has dealt with it.
func ExampleAdmin_Erase() {
	err := afterABug(func(ctx context.Context, st *store.Store) error {
		ops, err := admin.New(ctx, st, admin.Config{Service: "shop"})
		if err != nil {
			return err
		}
		if err := forget(ctx, ops, admin.Erasure{MessageID: "17"}); err != nil {
			return err
		}
		if _, err := ops.Discard(ctx, admin.Selection{Filter: poison.Filter{MessageID: "17"}}, admin.Bulk{}); err != nil {
			return err
		}
		return forget(ctx, ops, admin.Erasure{MessageID: "17"})
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// erased 0
	// left 17 because it is open poison, in entry 1: replay or discard it
	// erased 1
}

func forget(ctx context.Context, ops *admin.Admin, what admin.Erasure) error {
	result, err := ops.As("privacy-desk").Erase(ctx, what)
	if err != nil {
		return err
	}
	fmt.Println("erased", len(result.Erased))
	for _, item := range result.Left {
		fmt.Println("left", item.ID, "because", item.Note)
	}
	return nil
}
