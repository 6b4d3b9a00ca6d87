//go:build integration

package main

import (
	"testing"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestTwoServicesOverAMQP(t *testing.T) {
	t.Parallel()
	// The broker is shared, so each service has a name of its own, and so has the exchange that it reads.
	ordersName, paymentsName := testenv.Name(t, "orders"), testenv.Name(t, "payments")
	t.Cleanup(func() {
		testenv.WipeAMQP(t, ordersName, ordersName, "track")
		testenv.WipeAMQP(t, paymentsName, paymentsName, "charge")
	})
	trade(t, ordersName, paymentsName, router.Config{
		Transport: router.TransportConfig{Kind: "amqp", URL: testenv.AMQPURL(t)},
		Topics:    map[string]router.TopicConfig{paymentChanged.Name(): {Exchange: ordersName}, orderPlaced.Name(): {Exchange: paymentsName}},
	})
}
