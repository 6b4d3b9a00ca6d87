package main

import (
	"context"
	"errors"

	"github.com/millrace-go/millrace/poison"
)

// repair does what a person on call would with a poison message: remove its cause, and replay it.
func (d day) repair(ctx context.Context, entry poison.Entry) error {
	if err := d.removeCause(ctx, entry); err != nil {
		return err
	}
	err := d.router.Poison().Replay(ctx, entry.ID)         // to the coupon handler, and no other
	if err != nil && !errors.Is(err, poison.ErrResolved) { // someone at the console may have been quicker
		return err
	}
	d.events.replayed.Add(1)
	return nil
}

func (d day) removeCause(ctx context.Context, entry poison.Entry) error {
	detail, err := d.router.Poison().Get(ctx, entry.ID)
	if err != nil {
		return err
	}
	o, err := orderPaid.Decode(detail.Message)
	if err != nil {
		return err
	}
	return d.setUpCampaign(ctx, o.Campaign)
}

// eachPoison passes on the coupons that wait for one of this day's campaigns.
func (d day) eachPoison(ctx context.Context, do func(context.Context, poison.Entry) error) error {
	entries, err := d.router.Poison().List(ctx, poison.Filter{Handler: "coupon", Error: "campaign " + d.name, Limit: 10_000})
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := do(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

func (d day) setUpCampaign(ctx context.Context, name string) error {
	return d.db.exec(ctx, d.db, d.db.skipExisting("INSERT INTO shop_campaigns (name, cents_off) VALUES (?, 200)"), name)
}

// quiet reports whether no message is under way, as far as an operator can see.
func (d day) quiet(ctx context.Context) (bool, error) {
	status, err := d.router.Admin().Status(ctx)
	waiting := status.Outbox.Backlog
	for _, h := range status.Handlers {
		if waiting += h.Backlog - h.Blocked; h.Broker != nil {
			waiting += *h.Broker
		}
	}
	return waiting == 0, err
}
