package main

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
)

// An account is what the business tables say of one order.
type account struct {
	order
	state                                                         string
	charged, recorded, refunded, paidOut, shipped, coupons, texts int
}

// books is the result of an audit. It rests on the business tables alone, and on nothing of Millrace's.
type books struct {
	orders, paid, cancelled, refunds, settled int
	charged, kept, refunded, paidOut          int // cents
	problems                                  []string
}

func (b *books) expect(subject, what string, got, want int) {
	if got != want {
		b.problems = append(b.problems, fmt.Sprintf("%s: %s is %d, and should be %d", subject, what, got, want))
	}
}

// audit checks that each of the day's orders has had every effect that is due to it, once.
func (d day) audit(ctx context.Context, orders int) (books, error) {
	accounts, err := d.accounts(ctx)
	if err != nil {
		return books{}, err
	}
	var b books
	sold := map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(accounts)) {
		a := accounts[id]
		b.enter(a)
		if a.state == "PAID" {
			sold[a.SKU] += a.Quantity
		}
	}
	b.expect("the shop", "the number of orders", b.orders, orders)

	err = d.db.each(ctx, func(rows *sql.Rows) error {
		var sku string
		var available, reserved, gone int
		err := rows.Scan(&sku, &available, &reserved, &gone)
		b.expect(sku, "stock available", available, initialStock-sold[sku])
		b.expect(sku, "stock reserved", reserved, 0)
		b.expect(sku, "stock sold", gone, sold[sku])
		return err
	}, "SELECT sku, available, reserved, sold FROM shop_stock WHERE sku LIKE ? ORDER BY sku", d.name+"%")
	return b, err
}

func (b *books) enter(a *account) {
	before := len(b.problems)
	var due int // how often each effect of a paid order should have happened
	switch a.state {
	case "PAID":
		due = 1
		b.paid++
		b.expect(a.ID, "cents charged", a.charged, a.Cents)
	case "CANCELLED":
		b.cancelled++
	default:
		b.problems = append(b.problems, a.ID+": it is neither paid nor cancelled")
	}
	b.expect(a.ID, "cents recorded", a.recorded, a.charged)
	b.expect(a.ID, "cents refunded", a.refunded, a.charged-due*a.Cents)
	b.expect(a.ID, "cents paid out", a.paidOut, due*a.Cents)
	b.expect(a.ID, "units shipped", a.shipped, due*a.Quantity)
	b.expect(a.ID, "the number of coupons", a.coupons, due)
	b.expect(a.ID, "the number of texts", a.texts, due)

	if a.state != "" {
		b.orders++
	}
	if a.refunded > 0 {
		b.refunds++
	}
	if len(b.problems) == before {
		b.settled++
	}
	b.charged, b.kept, b.refunded = b.charged+a.charged, b.kept+due*a.Cents, b.refunded+a.refunded
	b.paidOut += a.paidOut
}

func (d day) accounts(ctx context.Context) (map[string]*account, error) {
	accounts := map[string]*account{}
	err := d.db.each(ctx, func(rows *sql.Rows) error {
		var a account
		err := rows.Scan(&a.ID, &a.SKU, &a.Quantity, &a.Cents, &a.state)
		accounts[a.ID] = &a
		return err
	}, "SELECT id, sku, quantity, cents, state FROM shop_orders WHERE id LIKE ?", d.name+"%")
	if err != nil {
		return nil, err
	}

	for total, field := range map[string]func(*account) *int{
		"SUM(cents) FROM provider_charges":  func(a *account) *int { return &a.charged },
		"SUM(cents) FROM shop_payments":     func(a *account) *int { return &a.recorded },
		"SUM(cents) FROM shop_refunds":      func(a *account) *int { return &a.refunded },
		"SUM(quantity) FROM shop_shipments": func(a *account) *int { return &a.shipped },
		"COUNT(*) FROM shop_coupons":        func(a *account) *int { return &a.coupons },
		"COUNT(*) FROM provider_texts":      func(a *account) *int { return &a.texts },

		"SUM(CASE WHEN settlement IS NULL THEN 0 ELSE cents END) FROM shop_takings": func(a *account) *int { return &a.paidOut },
	} {
		err := d.db.each(ctx, func(rows *sql.Rows) error {
			var id string
			var n int
			err := rows.Scan(&id, &n)
			if accounts[id] == nil { // an effect with no order
				accounts[id] = &account{order: order{ID: id}}
			}
			*field(accounts[id]) = n
			return err
		}, "SELECT order_id, "+total+" WHERE order_id LIKE ? GROUP BY order_id", d.name+"%")
		if err != nil {
			return nil, err
		}
	}
	return accounts, nil
}
