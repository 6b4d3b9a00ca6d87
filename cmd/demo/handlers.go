package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// register is the whole flow. No handler knows the transport, or looks out for duplicates.
func (s *shop) register() {
	walletCharged.Check(s.router, s.checkWallet)
	walletCharged.Handle(s.router, "wallet", s.recordPayment)

	paymentReceived.Handle(s.router, "order", s.markPaid)
	paymentOverdue.Handle(s.router, "timeout", s.cancelUnpaid)

	orderPaid.Handle(s.router, "inventory", s.ship, router.Ordered()) // one product's orders in turn
	orderPaid.Handle(s.router, "coupon", s.grantCoupon)
	orderPaid.HandleExternal(s.router, "notification", s.notify)
}

// markPaid moves an order from UNPAID to PAID, or refunds a payment that the order no longer waits for.
func (s *shop) markPaid(ctx context.Context, tx *sql.Tx, p payment) error {
	paid, err := s.db.changed(ctx, tx, "UPDATE shop_orders SET state = 'PAID', payment_id = ? WHERE id = ? AND state = 'UNPAID'", p.ID, p.OrderID)
	if err != nil {
		return err
	}
	if !paid {
		return s.db.exec(ctx, tx, "INSERT INTO shop_refunds (order_id, cents) VALUES (?, ?)", p.OrderID, p.Cents)
	}
	o := order{ID: p.OrderID}
	row := tx.QueryRowContext(ctx, s.db.bind("SELECT sku, quantity, cents, campaign FROM shop_orders WHERE id = ?"), o.ID)
	if err := row.Scan(&o.SKU, &o.Quantity, &o.Cents, &o.Campaign); err != nil {
		return err
	}
	return orderPaid.Publish(ctx, s.router, tx, o, outbox.ID(o.ID), outbox.Key(o.SKU))
}

// cancelUnpaid moves an order from UNPAID to CANCELLED, and releases its stock.
func (s *shop) cancelUnpaid(ctx context.Context, tx *sql.Tx, o order) error {
	cancelled, err := s.db.changed(ctx, tx, "UPDATE shop_orders SET state = 'CANCELLED' WHERE id = ? AND state = 'UNPAID'", o.ID)
	if err != nil || !cancelled {
		return err
	}
	return s.db.exec(ctx, tx, "UPDATE shop_stock SET reserved = reserved - ?, available = available + ? WHERE sku = ?", o.Quantity, o.Quantity, o.SKU)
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
