//go:build brokers

package rocketmq

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
	"github.com/millrace-go/millrace/internal/testenv"
)

// FlushesAcks is off: an offset cannot keep an ack that follows a message without one.
//
// Promise: The transport is configuration.
func TestConformance(t *testing.T) {
	url := testenv.RocketMQURL(t)
	backendtest.Run(t, backendtest.Features{
		Durable: true, Unroutable: true, Concurrent: true, Ordered: true, FirstDelivery: true, Partitioned: true, Short: true,
	}, func(t *testing.T, group string) backends.Backend {
		b, err := Transport.New(backends.Settings{URLs: []string{url}, Service: group, Logger: testenv.Logger(t)})
		require.NoError(t, err)
		return b
	})
}
