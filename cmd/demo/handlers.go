package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// register is the whole flow. No handler knows the transport, or looks out for duplicates.
func (s *shop) register() {
	walletCharged.Check(s.router, s.checkWallet)
	walletCharged.Handle(s.router, "wallet", s.recordPayment)

	s.registerCheckout()

	orderPaid.Handle(s.router, "inventory", s.ship, router.Ordered()) // one product's orders in turn
	orderPaid.Handle(s.router, "coupon", s.grantCoupon)
	orderPaid.HandleExternal(s.router, "notification", s.notify)

	// One tick comes for all instances of the shop. A real one would say "CRON_TZ=Europe/Paris 0 2 * * *".
	settlementDue.Schedule(s.router, "settlement", "@every 2s", func(tick time.Time) time.Time { return tick })
	settlementDue.Handle(s.router, "settlement", s.settle, router.Ordered())
}

func (s *shop) ship(ctx context.Context, tx *sql.Tx, o order) error {
	if err := s.db.exec(ctx, tx, "INSERT INTO shop_shipments (order_id, quantity) VALUES (?, ?)", o.ID, o.Quantity); err != nil {
		return err
	}
	return s.db.exec(ctx, tx, "UPDATE shop_stock SET reserved = reserved - ?, sold = sold + ? WHERE sku = ?", o.Quantity, o.Quantity, o.SKU)
}

func (s *shop) grantCoupon(ctx context.Context, tx *sql.Tx, o order) error {
	granted, err := s.db.changed(ctx, tx, "INSERT INTO shop_coupons (order_id, cents_off) SELECT ?, cents_off FROM shop_campaigns WHERE name = ?", o.ID, o.Campaign)
	if err == nil && !granted {
		// Trying again cannot help, so the message goes straight to the poison store.
		return middleware.Permanent(fmt.Errorf("campaign %s is not set up", o.Campaign))
	}
	return err
}

// notify has its effect outside the database, so it may run twice. The key lets the provider drop the repeat.
func (s *shop) notify(ctx context.Context, o order) error {
	return s.provider.sendText(ctx, router.Message(ctx).IdempotencyKey, o.ID)
}

// settle pays out all takings that no earlier settlement has, so one tick makes up for any that were missed.
func (s *shop) settle(ctx context.Context, tx *sql.Tx, tick time.Time) error {
	return s.db.exec(ctx, tx, "UPDATE shop_takings SET settlement = ? WHERE settlement IS NULL", tick.Format(time.RFC3339))
}
