package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/timing"
)

// tradeWithConsole is trade under the operator's eye. After the audit the shop stays open until ctx ends.
func (d day) tradeWithConsole(ctx context.Context, o options, out io.Writer, log *slog.Logger) error {
	web, err := console.New(d.router.Admin(), console.Config{Token: rand.Text(), Logger: log})
	if err != nil {
		return err
	}
	listener, err := web.Listen(o.console)
	if err != nil {
		return err
	}
	where := "The console is at " + web.SignInLink(fmt.Sprintf("http://%s/", listener.Addr()), "")
	fmt.Fprintf(out, "%s\n\n", where)

	group, open := errgroup.WithContext(ctx)
	group.Go(func() error { return web.Serve(open, listener) })
	group.Go(func() error {
		return d.tradeAndStayOpen(open, o, out, where+"\nOrders keep coming, and some become poison for you to replay.")
	})
	return group.Wait()
}

func (d day) tradeAndStayOpen(ctx context.Context, o options, out io.Writer, notice string) error {
	if err := d.trade(ctx, o, out); err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s Press Ctrl-C to stop.\n", notice)
	if err := d.stayOpen(ctx, o.orders); ctx.Err() == nil {
		return err
	}
	return nil
}

// stayOpen serves a trickle of customers, numbered from first. It removes the cause of each poison
// message, and leaves the replay to whoever is at the console.
func (d day) stayOpen(ctx context.Context, first int) error {
	visits, ctx := errgroup.WithContext(ctx)
	visits.SetLimit(1000)
	for n := 0; timing.Sleep(ctx, 200*time.Millisecond) == nil; n++ {
		h := habitOf(n % 100) // the rare habits come round again
		visits.Go(func() error { return d.visit(ctx, first+n, h, func() {}) })
		if n%10 == 0 {
			visits.Go(func() error { return d.eachPoison(ctx, d.removeCause) })
		}
	}
	return visits.Wait()
}
