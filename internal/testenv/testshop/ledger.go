package testshop

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// A Ledger is a shop that gives an operator something to see. Its handlers "ledger" and "warehouse" take paid orders,
// and "sms" takes what the warehouse ships. The ledger has a bug until it is fixed.
type Ledger struct {
	*Shop
	Paid, Shipped router.Topic[[]byte]
	Fixed         atomic.Bool
	// Instance is the router that was opened last.
	Instance *router.Router
}

// NewLedger takes the names of the two topics. A message gets two attempts.
func NewLedger(s *Shop, paid, shipped string) *Ledger {
	s.Config.Retry.Attempts = 2
	return &Ledger{Shop: s, Paid: router.NewTopic[[]byte](paid), Shipped: router.NewTopic[[]byte](shipped)}
}

// Open returns a new router with the three handlers.
func (l *Ledger) Open() *router.Router {
	l.Helper()
	r := l.Router()
	l.Paid.HandleExternal(r, "ledger", l.Book, router.Ordered(), router.AllowKeyless())
	l.Paid.Handle(r, "warehouse", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
		return l.Shipped.Publish(ctx, r, tx, []byte(`{"parcels":1}`))
	})
	l.Shipped.HandleExternal(r, "sms", func(context.Context, []byte) error { return nil })
	l.Instance = r
	return r
}

// Book is the ledger's handler. It fails in three ways, as the currency says.
func (l *Ledger) Book(ctx context.Context, payload []byte) error {
	switch text := string(payload); {
	case l.Fixed.Load() || strings.Contains(text, "EUR"):
		return nil
	case strings.Contains(text, "JPY"):
		return fmt.Errorf("book %s: no exchange rate for JPY", router.Message(ctx).ID)
	case strings.Contains(text, "null"):
		panic("the currency is nil")
	default:
		return middleware.Permanent(fmt.Errorf("cannot read %s", text))
	}
}

// Order returns the payload of an order. The currency is JSON.
func Order(currency string) string { return `{"amount":1250,"currency":` + currency + `}` }

// Pay publishes an order.
func (l *Ledger) Pay(id, payload string, opts ...outbox.Option) {
	l.Helper()
	_, err := l.Paid.Send(l.Context(), l.Instance, []byte(payload), append(opts, outbox.ID(id))...)
	require.NoError(l, err)
}

// Prepare prepares a good order.
func (l *Ledger) Prepare(id string) {
	l.Helper()
	_, err := l.Paid.Prepare(l.Context(), l.Instance, []byte(Order(`"EUR"`)), outbox.ID(id))
	require.NoError(l, err)
}

// Incident poisons n orders with the same error. Then one more order panics, and becomes entry n+1.
func (l *Ledger) Incident(n int) {
	l.Helper()
	for i := range n {
		l.Pay(fmt.Sprint("order-", i), Order(`"JPY"`), outbox.Key(fmt.Sprint("account-", i)))
	}
	l.AwaitFailures(n)
	l.Pay("panicky", Order("null"))
	l.AwaitFailures(n + 1)
}

// AwaitFailures waits until the first handler has n poison entries.
func (l *Ledger) AwaitFailures(n int) {
	l.Helper()
	l.AwaitStatus(l.Instance, fmt.Sprint(n, " poison"), func(status admin.Status) bool { return status.Handlers[0].Poison == int64(n) })
}
