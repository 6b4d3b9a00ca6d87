package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

var reserveStock = saga.NewAction("reserve", router.NewTopic[order]("stock.reserve"), router.NewTopic[order]("stock.release"))

// purchase is the state of one checkout.
type purchase struct {
	Order   order    `json:"order"`
	Payment *payment `json:"payment"`
}

// registerCheckout declares the saga: reserve the stock, and wait for the payment. If none comes in time, the stock is released.
func (s *shop) registerCheckout() {
	checkout := saga.New[purchase](s.router, "checkout")
	saga.Start(checkout, orderPlaced, func(o order) string { return o.ID }, func(_ context.Context, c *saga.Instance[purchase], o order) error {
		c.State.Order = o
		return nil
	})
	saga.Step(checkout, reserveStock, 10*time.Minute, func(p purchase) order { return p.Order })
	saga.Wait(checkout, "payment", s.paymentTimeout)

	saga.On(checkout, paymentReceived, func(p payment) string { return p.OrderID }, func(_ context.Context, c *saga.Instance[purchase], p payment) error {
		c.State.Payment = &p
		c.Finish("payment")
		return nil
	}).AfterEnd(s.refund)
	checkout.OnCompleted(s.markPaid)
	checkout.OnUndone(s.markCancelled)

	reserveStock.Handle(s.router, s.reserve, s.release) // this could as well be another service
}

func (s *shop) markPaid(ctx context.Context, c *saga.Instance[purchase]) error {
	o := c.State.Order
	if err := s.db.exec(ctx, c.Tx, "UPDATE shop_orders SET state = 'PAID', payment_id = ? WHERE id = ?", c.State.Payment.ID, o.ID); err != nil {
		return err
	}
	if err := s.db.exec(ctx, c.Tx, "INSERT INTO shop_takings (order_id, cents) VALUES (?, ?)", o.ID, c.State.Payment.Cents); err != nil {
		return err
	}
	return orderPaid.Publish(ctx, s.router, c.Tx, o, outbox.ID(o.ID), outbox.Key(o.SKU))
}

func (s *shop) markCancelled(ctx context.Context, c *saga.Instance[purchase]) error {
	if err := s.db.exec(ctx, c.Tx, "UPDATE shop_orders SET state = 'CANCELLED' WHERE id = ?", c.ID()); err != nil || c.State.Payment == nil {
		return err
	}
	return s.refund(ctx, c, *c.State.Payment) // it came first, and then the stock ran out
}

func (s *shop) refund(ctx context.Context, c *saga.Instance[purchase], p payment) error {
	return s.db.exec(ctx, c.Tx, "INSERT INTO shop_refunds (order_id, cents) VALUES (?, ?)", p.OrderID, p.Cents)
}

func (s *shop) reserve(ctx context.Context, tx *sql.Tx, o *order) error {
	reserved, err := s.db.changed(ctx, tx, "UPDATE shop_stock SET available = available - ?, reserved = reserved + ? WHERE sku = ? AND available >= ?",
		o.Quantity, o.Quantity, o.SKU, o.Quantity)
	if err == nil && !reserved {
		return saga.Refuse("out of stock")
	}
	return err
}

func (s *shop) release(ctx context.Context, tx *sql.Tx, o order) error {
	return s.db.exec(ctx, tx, "UPDATE shop_stock SET reserved = reserved - ?, available = available + ? WHERE sku = ?", o.Quantity, o.Quantity, o.SKU)
}
