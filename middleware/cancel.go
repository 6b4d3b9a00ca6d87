package middleware

import (
	"context"

	"github.com/millrace-go/millrace/internal/queue"
)

// unlessCancelled is [Deduper.Once]. If an operator has cancelled the message, before its run or during it, it
// marks the message as done without handle. A run that has succeeded all the same keeps its record.
func unlessCancelled(ctx context.Context, d *queue.Delivery, deduper Deduper, key Key, handle func(context.Context) error) (duplicate bool, err error) {
	if !d.Cancelled() {
		if duplicate, err = deduper.Once(ctx, key, handle); err == nil || !d.Cancelled() {
			return duplicate, err
		}
	}
	if err := awaitTurn(ctx); err != nil {
		return false, err
	}
	return false, d.Skip(ctx, func(ctx context.Context) error {
		_, err := deduper.Once(ctx, key, func(context.Context) error { return nil })
		return err
	})
}
