package main

import (
	"context"
	"errors"
)

var errNoAnswer = errors.New("the provider did not answer in time")

// provider plays the payment and SMS companies, which sometimes do the work and then fail to answer.
type provider struct {
	db     database
	events *events
}

func (p *provider) charge(ctx context.Context, pay payment) error {
	return p.db.exec(ctx, p.db, "INSERT INTO provider_charges (id, order_id, cents) VALUES (?, ?, ?)", pay.ID, pay.OrderID, pay.Cents)
}

// chargeWallet always loses its answer.
func (p *provider) chargeWallet(ctx context.Context, pay payment) error {
	if err := p.charge(ctx, pay); err != nil {
		return err
	}
	return errNoAnswer
}

func (p *provider) hasCharged(ctx context.Context, id string) (charged bool, err error) {
	err = p.db.QueryRowContext(ctx, p.db.bind("SELECT COUNT(*) > 0 FROM provider_charges WHERE id = ?"), id).Scan(&charged)
	return charged, err
}

// sendText sends one text for each key, and loses its answer to one new key in five.
func (p *provider) sendText(ctx context.Context, key, orderID string) error {
	sent, err := p.db.changed(ctx, p.db, p.db.skipExisting("INSERT INTO provider_texts (idempotency_key, order_id) VALUES (?, ?)"), key, orderID)
	if sent && p.events.texts.Add(1)%5 == 1 {
		p.events.textsRetried.Add(1)
		return errNoAnswer
	}
	return err
}
