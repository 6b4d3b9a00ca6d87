package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// trade serves the customers, follows their orders to the end, and reports on the books.
func (d day) trade(ctx context.Context, o options, out io.Writer) error {
	if err := d.open(ctx); err != nil {
		return err
	}
	serving, sendHome := context.WithCancelCause(ctx)
	var customers sync.WaitGroup
	defer customers.Wait()
	defer sendHome(nil)
	var served atomic.Bool
	customers.Go(func() {
		defer served.Store(true)
		if err := d.serve(serving, o.orders); err != nil {
			sendHome(fmt.Errorf("serve a customer: %w", err))
		}
	})

	b, err := d.follow(serving, o, out, served.Load)
	if ctx.Err() != nil {
		return errors.New("interrupted before the books were checked")
	}
	if err != nil {
		return cmp.Or(context.Cause(serving), err)
	}
	return report(out, b, d.events)
}

// follow audits until the books balance with no customer or message under way, or until nothing moves any more.
func (d day) follow(ctx context.Context, o options, out io.Writer, served func() bool) (books, error) {
	start := time.Now()
	shown, moved, last := start, start, ""
	for timing.Sleep(ctx, 500*time.Millisecond) == nil {
		closed := served() // asked first: a late payment would unbalance the books again
		if err := d.eachPoison(ctx, d.repair); err != nil {
			return books{}, err
		}
		quiet, err := d.quiet(ctx)
		if err != nil {
			return books{}, err
		}
		b, err := d.audit(ctx, o.orders)
		if err != nil {
			return books{}, err
		}

		progress := fmt.Sprintf("%d placed, %d paid, %d cancelled, %d of %d settled", b.orders, b.paid, b.cancelled, b.settled, o.orders)
		if progress != last {
			moved, last = time.Now(), progress
		}
		over := closed && quiet && len(b.problems) == 0 || time.Since(moved) > o.paymentTimeout+o.patience
		if over || time.Since(shown) >= time.Second {
			shown = time.Now()
			fmt.Fprintf(out, "%5.1fs  %s\n", time.Since(start).Seconds(), progress)
		}
		if over {
			return b, nil
		}
	}
	return books{}, ctx.Err()
}
