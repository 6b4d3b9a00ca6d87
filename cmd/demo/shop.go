package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

type order struct {
	ID       string `json:"id"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Cents    int    `json:"cents"`
	Campaign string `json:"campaign"`
}

type payment struct {
	ID      string `json:"id"`
	OrderID string `json:"order_id"`
	Cents   int    `json:"cents"`
}

var (
	orderPlaced     = router.NewTopic[order]("order.placed")
	walletCharged   = router.NewTopic[payment]("wallet.charged")
	paymentReceived = router.NewTopic[payment]("payment.received")
	orderPaid       = router.NewTopic[order]("order.paid")
	settlementDue   = router.NewTopic[time.Time]("settlement.due")
)

// shop is the application. This file has what its HTTP endpoints would call, and checkout.go and handlers.go the rest.
type shop struct {
	db             database
	router         *router.Router
	provider       *provider
	paymentTimeout time.Duration
	events         *events
}

// checkout stores the order, and publishes the message that starts its saga: both or neither.
func (s *shop) checkout(ctx context.Context, o order) error {
	return s.db.transact(ctx, func(tx *sql.Tx) error {
		err := s.db.exec(ctx, tx, "INSERT INTO shop_orders (id, sku, quantity, cents, campaign, state) VALUES (?, ?, ?, ?, ?, 'UNPAID')",
			o.ID, o.SKU, o.Quantity, o.Cents, o.Campaign)
		if err != nil {
			return err
		}
		return orderPlaced.Publish(ctx, s.router, tx, o, outbox.ID(o.ID))
	})
}

// paymentCallback is the provider telling us of a card payment, which it may do more than once.
func (s *shop) paymentCallback(ctx context.Context, p payment) error {
	return s.db.transact(ctx, func(tx *sql.Tx) error { return s.recordPayment(ctx, tx, p) })
}

// recordPayment stores a payment and announces it.
func (s *shop) recordPayment(ctx context.Context, tx *sql.Tx, p payment) error {
	err := s.db.exec(ctx, tx, s.db.skipExisting("INSERT INTO shop_payments (id, order_id, cents) VALUES (?, ?, ?)"), p.ID, p.OrderID, p.Cents)
	if err != nil {
		return err
	}
	// A repeated callback publishes the same id again, and each handler takes an id once.
	return paymentReceived.Publish(ctx, s.router, tx, p, outbox.ID(p.ID), outbox.Key(p.OrderID))
}

// payFromWallet calls the provider, which cannot join our transaction. So the message is prepared
// first, and if the answer is lost, checkWallet finds out what happened.
func (s *shop) payFromWallet(ctx context.Context, p payment) error {
	return walletCharged.PrepareAndRun(ctx, s.router, p, func(ctx context.Context, _ outbox.Prepared) (outbox.Decision, error) {
		if err := s.provider.chargeWallet(ctx, p); err != nil {
			return outbox.Unknown, err // the money may have moved all the same
		}
		return outbox.Commit, nil
	}, outbox.ID(p.ID))
}

// checkWallet never says Rollback, because a charge that the provider has not seen may still reach it.
func (s *shop) checkWallet(ctx context.Context, _ outbox.Prepared, p payment) (outbox.Decision, error) {
	if charged, err := s.provider.hasCharged(ctx, p.ID); err != nil || !charged {
		return outbox.Unknown, err
	}
	s.events.settledByCheck.Add(1)
	return outbox.Commit, nil
}
