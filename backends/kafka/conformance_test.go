//go:build brokers

package kafka

import (
	"testing"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
)

// Promise: The transport is configuration.
func TestConformance(t *testing.T) {
	f := newFixture(t)
	backendtest.Run(t, backendtest.Features{
		Durable: true, Unroutable: true, Concurrent: true, Ordered: true, FirstDelivery: true, FlushesAcks: true,
		Partitioned: true, Short: true,
	}, func(_ *testing.T, group string) backends.Backend {
		return f.open(func(s *backends.Settings) { s.Service, s.Partitions = group, 2 })
	})
}
