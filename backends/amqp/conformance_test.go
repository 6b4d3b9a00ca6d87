//go:build integration

package amqp_test

import (
	"testing"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/backends/backendtest"
)

// Promise: The transport is configuration.
func TestConformance(t *testing.T) {
	f := shared(t)
	backendtest.Run(t, backendtest.Features{
		Durable: true, Unroutable: true, Concurrent: true, Ordered: true, FirstDelivery: true, FlushesAcks: true,
	}, func(_ *testing.T, group string) backends.Backend {
		return f.open(amqp.Config{Group: group})
	})
}
