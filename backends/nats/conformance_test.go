//go:build integration

package nats_test

import (
	"testing"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
	"github.com/millrace-go/millrace/internal/testenv"
)

// Promise: The transport is configuration.
func TestConformance(t *testing.T) {
	t.Parallel()
	url := testenv.BrokerURL(t, "nats")
	backendtest.Run(t, backendtest.Features{
		Durable: true, Unroutable: true, Concurrent: true, Ordered: true, FirstDelivery: true, FlushesAcks: true, Short: true,
	}, func(t *testing.T, group string) backends.Backend {
		return open(t, backends.Settings{URLs: []string{url}, Service: group})
	})
}
