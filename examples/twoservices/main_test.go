package main

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestProgram(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, run(t.Context(), "", &out))
	require.Equal(t, "book captured\npiano declined\n", out.String())
}

func TestTwoServicesOverABus(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, bus testenv.Database) {
		trade(t, "orders", "payments", router.Config{Transport: router.TransportConfig{Kind: "sql", Driver: bus.Driver, DSN: bus.DSN}})
		teststore.Open(t, bus, 0).Stored().Queued().Await(0)
	})
}

// trade places orders while payments is down, and sends one of them twice.
func trade(t *testing.T, ordersName, paymentsName string, cfg router.Config) {
	const paid, declined = 12, 3
	ctx, drivers := t.Context(), testenv.Drivers()
	ordersDB := teststore.Open(t, testenv.NewDatabase(t, drivers[len(drivers)-1]), 0) // PostgreSQL, if there is one
	paymentsDB := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	open := func(name string, in *teststore.Instance) service {
		cfg.Service, cfg.Database.Driver, cfg.Retry.Initial = name, in.Driver, 50*time.Millisecond
		r, err := router.New(ctx, cfg, in.Pool, router.WithLogger(testenv.Logger(t)))
		require.NoError(t, err)
		return service{in.Pool, r}
	}
	startPayments := func() (stop func()) {
		p, err := newPayments(ctx, open(paymentsName, paymentsDB))
		require.NoError(t, err)
		stop = paymentsDB.Go(p.router.Run)
		testenv.Receive(t, p.router.Running())
		return stop
	}
	startPayments()() // its subscription outlives it

	shop, err := newOrders(ctx, open(ordersName, ordersDB))
	require.NoError(t, err)
	shop.router.Use(stumble)
	ordersDB.Go(shop.router.Run)
	for i := range paid + declined {
		require.NoError(t, shop.place(ctx, order{strconv.Itoa(i), int64(cardLimit - paid + 1 + i)}))
	}
	_, err = orderPlaced.Send(ctx, shop.router, order{"0", cardLimit - paid + 1}, outbox.ID("ORDER:0"), outbox.Key("0"))
	require.NoError(t, err)
	ordersDB.Stored().Sent().Await(paid + declined + 1)

	startPayments()
	testenv.Eventually(t, "every order's outcome", func() bool {
		require.Zero(t, ordersDB.Stored().Poison().Count()+paymentsDB.Stored().Poison().Count())
		return ordersDB.Count("orders WHERE state IN ('captured', 'declined')") == paid+declined
	})
	paymentsDB.Stored().Queued().Await(0)
	require.Equal(t, declined, ordersDB.Count("orders WHERE state = 'declined'"))
	require.Equal(t, paid, paymentsDB.Count("charges"))
}

// stumble fails each authorization once, which would let its capture overtake it if track were not ordered.
func stumble(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if c, err := paymentChanged.Decode(msg); err == nil && c.To == "authorized" && middleware.Attempt(msg.Context()) == 1 {
			return nil, errors.New("stumbled")
		}
		return next(msg)
	}
}
