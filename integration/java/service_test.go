//go:build brokers

package java_test

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

type Order struct {
	ID      string    `json:"id"`
	Account string    `json:"account"`
	Cents   int64     `json:"cents"`
	At      time.Time `json:"at"`
}

var (
	Placed = router.NewTopic[Order]("order.placed") // Spring sends these
	Paid   = router.NewTopic[Order]("order.paid")   // Spring receives these
)

// newOrder has text, a number and a time that a careless conversion would change.
func newOrder(id string) Order {
	return Order{ID: id, Account: "Zoë 李", Cents: 1<<53 + 1, At: time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.UTC)}
}

// A service is a running router whose ordered handler writes each placed order to a table.
type service struct {
	*testshop.Shop
	r *router.Router
}

func startService(t *testing.T, cfg router.Config, opts ...router.HandlerOption) *service {
	database := testenv.NewDatabase(t, "sqlite")
	cfg.Service, cfg.Database = testenv.Name(t, "ledger"), router.DatabaseConfig{Driver: database.Driver, DSN: database.DSN}
	s := testshop.New(t, database, "sql", router.WithTransports(kafka.Transport, rocketmq.Transport))
	s.Config = cfg
	s.Exec("CREATE TABLE ledger (report TEXT)")
	r := s.Router()
	router.NewTopic[*Order](Placed.Name()).Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, placed *Order) error {
		info, o := router.Message(ctx), *cmp.Or(placed, &Order{ID: "deleted"})
		row, err := json.Marshal(report{From: info.Metadata["__TypeId__"], ID: info.ID, Key: info.Key, Tag: info.Tag, Order: o})
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "INSERT INTO ledger VALUES (?)", row)
		return err
	}, append(opts, router.Ordered(), router.AllowKeyless())...)
	if cfg.Transport.Kind == "kafka" { // Kafka Streams needs the topic to exist
		Paid.Handle(r, "audit", func(context.Context, *sql.Tx, Order) error { return nil })
	}

	s.Start(r)
	return &service{s, r}
}

func (s *service) publish(o Order, opts ...outbox.Option) {
	s.Helper()
	s.InTx(func(tx *sql.Tx) error {
		return Paid.Publish(s.Context(), s.r, tx, o, append(opts, outbox.ID(o.ID), outbox.Key(o.Account))...)
	})
}

// ledgerUpTo waits until the order with this id is handled, and returns all handled orders, oldest first.
func (s *service) ledgerUpTo(id string) []report {
	s.Helper()
	return s.awaitLedger("order "+id, func(ledger []report) bool { return slices.Contains(orderIDs(ledger), id) })
}

// ledgerOf waits until n orders are handled, and returns all that are.
func (s *service) ledgerOf(n int) []report {
	s.Helper()
	return s.awaitLedger(fmt.Sprint(n, " orders"), func(ledger []report) bool { return len(ledger) >= n })
}

func (s *service) awaitLedger(what string, enough func([]report) bool) (ledger []report) {
	s.Helper()
	testenv.Eventually(s, "the handler to commit "+what, func() bool {
		var rows []byte
		require.NoError(s, s.DB.QueryRowContext(s.Context(), "SELECT json_group_array(json(CAST(report AS TEXT)) ORDER BY rowid) FROM ledger").Scan(&rows))
		ledger = nil
		require.NoError(s, json.Unmarshal(rows, &ledger))
		return enough(ledger)
	})
	return ledger
}

// poisoned waits for the poison entry of the message with this id.
func (s *service) poisoned(id string) (entry poison.Entry) {
	s.Helper()
	testenv.Eventually(s, "a poison entry for message "+id, func() bool {
		entries, err := s.r.Poison().List(s.Context(), poison.Filter{})
		require.NoError(s, err)
		i := slices.IndexFunc(entries, func(e poison.Entry) bool { return e.MessageID == id })
		if i >= 0 {
			entry = entries[i]
		}
		return i >= 0
	})
	return entry
}

// sent is how the order with this id should arrive, in either direction.
func sent(id, tag string) report {
	order := newOrder(id)
	return report{ID: id, Key: order.Account, Tag: tag, Order: order}
}
