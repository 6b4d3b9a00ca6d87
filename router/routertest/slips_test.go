package routertest_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestTheHarnessShowsSlipsOfIdentityAndOrder(t *testing.T) {
	t.Parallel()
	h, paid := routertest.New(t, router.Config{}), router.NewTopic[int]("paid")
	var booked []int
	paid.Handle(h.Router, "book-payment", func(_ context.Context, _ *sql.Tx, cents int) error {
		booked = append(booked, cents)
		return nil
	}, router.Ordered(), router.Formerly("ledger"))

	h.CrashBeforeAck("book-payment")
	routertest.Deliver(h, paid, 1000, outbox.ID("n1"), outbox.Key("k"))
	h.Duplicate()
	h.RequireNoPoison()
	routertest.Deliver(h, paid, 5000, outbox.ID("n1"), outbox.Key("k"))
	h.RequirePoison("book-payment", "CopiesMayDiffer")
	routertest.Deliver(h, paid, 7000)
	h.RequirePoison("ledger", "has no key")
	assert.Equal(t, []int{1000}, booked)
}
