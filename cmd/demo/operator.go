package main

import (
	"context"
	"strings"

	"github.com/millrace-go/millrace/poison"
)

// repair does what a person on call would: read the poison, remove its cause, and replay it.
func (d day) repair(ctx context.Context) error {
	for filter := (poison.Filter{Handler: "coupon"}); ; {
		entries, err := d.router.Poison().List(ctx, filter)
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			if filter.After = entry.ID; !strings.HasPrefix(entry.MessageID, d.name) {
				continue // an earlier run's
			}
			if err := d.replay(ctx, entry); err != nil {
				return err
			}
		}
	}
}

func (d day) replay(ctx context.Context, entry poison.Entry) error {
	detail, err := d.router.Poison().Get(ctx, entry.ID)
	if err != nil {
		return err
	}
	o, err := orderPaid.Decode(detail.Message)
	if err != nil {
		return err
	}
	if err := d.setUpCampaign(ctx, o.Campaign); err != nil {
		return err
	}
	d.events.replayed.Add(1)
	return d.router.Poison().Replay(ctx, entry.ID) // to the coupon handler, and no other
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
