package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/timing"
)

const (
	products     = 20
	initialStock = 1_000_000
	shoppers     = 8 // how many check out at once
)

// A habit is how a customer behaves after checkout.
type habit int

const (
	paysAtOnce habit = iota
	namesNewCampaign
	paysFromWallet
	isReportedTwice
	paysTooLate
	neverPays
)

// habitOf gives the first few customers one habit each, and repeats the everyday ones.
func habitOf(n int) habit {
	switch h := habit(n % 20); {
	case n <= int(neverPays), h >= isReportedTwice && h <= neverPays:
		return h
	case n%10 == 7:
		return isReportedTwice
	default:
		return paysAtOnce
	}
}

// A day is one run of the demo. Its name starts every id, so that runs can share servers.
type day struct {
	*shop
	name string
}

func (d day) id(kind string, n int) string { return fmt.Sprintf("%s-%s-%d", d.name, kind, n) }

// open stocks the shelves.
func (d day) open(ctx context.Context) error {
	for n := range products {
		if err := d.db.exec(ctx, d.db, "INSERT INTO shop_stock (sku, available, reserved, sold) VALUES (?, ?, 0, 0)", d.id("sku", n), initialStock); err != nil {
			return err
		}
	}
	return d.setUpCampaign(ctx, "welcome")
}

// serve returns when that many customers have done all that they are going to.
func (d day) serve(ctx context.Context, customers int) error {
	visits, visiting := errgroup.WithContext(ctx)
	tills := make(chan struct{}, shoppers)
	for n := 0; n < customers && visiting.Err() == nil; n++ {
		tills <- struct{}{}
		visits.Go(func() error { return d.visit(visiting, n, habitOf(n), func() { <-tills }) })
	}
	return errors.Join(visits.Wait(), ctx.Err())
}

// visit plays one customer, who calls leave on walking away from the till.
func (d day) visit(ctx context.Context, n int, h habit, leave func()) error {
	quantity := 1 + n%3
	o := order{ID: d.id("order", n), SKU: d.id("sku", n%products), Quantity: quantity, Cents: 1250 * quantity, Campaign: "welcome"}
	if h == namesNewCampaign {
		o.Campaign = d.id("campaign", n)
	}
	p := payment{ID: d.id("payment", n), OrderID: o.ID, Cents: o.Cents}

	err := d.checkout(ctx, o)
	if err == nil && h == paysTooLate {
		leave()
		if err := d.awaitCancellation(ctx, o); err != nil {
			return err
		}
		return d.pay(ctx, p, h)
	}
	defer leave()
	if err != nil || h == neverPays {
		return err
	}
	return d.pay(ctx, p, h)
}

func (d day) pay(ctx context.Context, p payment, h habit) error {
	if h == paysFromWallet {
		if err := d.payFromWallet(ctx, p); !errors.Is(err, errNoAnswer) {
			return err
		}
		return nil
	}
	if err := d.provider.charge(ctx, p); err != nil {
		return err
	}
	if err := d.paymentCallback(ctx, p); err != nil || h != isReportedTwice {
		return err
	}
	d.events.repeatedCallbacks.Add(1)
	return d.paymentCallback(ctx, p)
}

func (d day) awaitCancellation(ctx context.Context, o order) error {
	for wait := d.paymentTimeout; timing.Sleep(ctx, wait) == nil; wait = 250 * time.Millisecond {
		var state string
		if err := d.db.QueryRowContext(ctx, d.db.bind("SELECT state FROM shop_orders WHERE id = ?"), o.ID).Scan(&state); err != nil || state == "CANCELLED" {
			return err
		}
	}
	return ctx.Err()
}
