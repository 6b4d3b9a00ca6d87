//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// A verdict is what the business tables say. The violations are counted for each handler.
type verdict struct {
	Messages, Effects int
	// Readings counts the messages that are bulk traffic.
	Readings int
	// Completed and Undone count saga instances.
	Completed, Undone int
	violations
	// Examples describes the first few violations.
	Examples []string
}

type violations struct{ Lost, Doubled, RolledBack, OutOfOrder, Poisoned, HalfDone int }

// A delivery is one order in one handler.
type delivery struct {
	handler string
	order   int64
}

type refund struct {
	delivery
	cause string
}

// check reads the business tables, and none of Millrace's.
func check(ctx context.Context, db *sql.DB) (verdict, error) {
	effects, err1 := rows(ctx, db, "SELECT handler, order_id FROM effects ORDER BY id",
		func(d *delivery) []any { return []any{&d.handler, &d.order} })
	refunds, err2 := rows(ctx, db, "SELECT handler, order_id, cause FROM refunds",
		func(r *refund) []any { return []any{&r.handler, &r.order, &r.cause} })
	orders, err3 := rows(ctx, db, "SELECT id, account, seq, keyed, ships, reading FROM orders",
		func(o *order) []any { return []any{&o.ID, &o.Account, &o.Seq, &o.Keyed, &o.Ships, &o.Reading} })
	checkouts, err4 := readCheckouts(ctx, db)
	v := judge(orders, effects, refunds)
	v.judgeSagas(checkouts)
	return v, errors.Join(err1, err2, err3, err4)
}

// judge takes the effects in the order that they were written.
func judge(orders []order, effects []delivery, refunds []refund) verdict {
	v := verdict{Messages: len(orders), Effects: len(effects)}
	committed := make(map[int64]order, len(orders))
	for _, o := range orders {
		committed[o.ID] = o
	}

	type lane struct {
		handler string
		account int
	}
	done, latest := map[delivery]bool{}, map[lane]int{}
	for _, d := range effects {
		o, ok := committed[d.order]
		switch l := (lane{d.handler, o.Account}); {
		case !ok:
			v.note(&v.RolledBack, d, "was rolled back")
		case done[d]:
			v.note(&v.Doubled, d, "took effect again")
		case o.Keyed && o.Seq < latest[l]:
			v.note(&v.OutOfOrder, d, fmt.Sprintf("is number %d of account %d, and came after %d", o.Seq, o.Account, latest[l]))
		default:
			latest[l] = o.Seq
		}
		done[d] = true
	}

	refunded := map[delivery]bool{}
	for _, r := range refunds {
		refunded[r.delivery] = true
		v.note(&v.Poisoned, r.delivery, "is poison: "+r.cause)
	}
	for _, o := range orders {
		handlers := []string{ledger, stats}
		switch {
		case o.Reading:
			handlers = []string{meter}
			v.Readings++
		case o.Keyed:
			handlers = []string{balance, statement}
		case o.Ships && done[delivery{ledger, o.ID}]:
			handlers = append(handlers, mail)
			v.Messages++
		}
		for _, handler := range handlers {
			if d := (delivery{handler, o.ID}); !done[d] && !refunded[d] {
				v.note(&v.Lost, d, "never took effect")
			}
		}
	}
	return v
}

func (v *verdict) add(more verdict) {
	v.Messages, v.Effects, v.Completed, v.Undone = v.Messages+more.Messages, v.Effects+more.Effects, v.Completed+more.Completed, v.Undone+more.Undone
	v.Lost, v.Doubled, v.RolledBack = v.Lost+more.Lost, v.Doubled+more.Doubled, v.RolledBack+more.RolledBack
	v.OutOfOrder, v.Poisoned, v.HalfDone = v.OutOfOrder+more.OutOfOrder, v.Poisoned+more.Poisoned, v.HalfDone+more.HalfDone
	v.Readings, v.Examples = v.Readings+more.Readings, append(v.Examples, more.Examples...)
}

// require fails the scenario with the examples of any violation.
func (v verdict) require(t tester) {
	if v.violations != (violations{}) {
		t.Error(fmt.Sprintf("%+v\n%s", v.violations, strings.Join(v.Examples, "\n")))
	}
}

func (v *verdict) note(count *int, d delivery, what string) {
	if *count++; *count <= 3 {
		v.Examples = append(v.Examples, fmt.Sprintf("%s: order %d %s", d.handler, d.order, what))
	}
}
