//go:build integration

package redis

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/backendtest"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func conforms(t *testing.T, urls ...string) {
	backendtest.Run(t, backendtest.Features{
		Durable: true, Unroutable: true, Concurrent: true, Ordered: true, FirstDelivery: true, FlushesAcks: true, Short: true,
	}, func(t *testing.T, group string) backends.Backend {
		b, err := Transport.New(backends.Settings{URLs: urls, Service: group, Logger: testenv.Logger(t)})
		require.NoError(t, err)
		return b
	})
}

func startCluster(t *testing.T) []*servers.Server {
	t.Parallel()
	nodes, err := servers.StartRedisCluster(testenv.Patience(t))
	for _, node := range nodes {
		t.Cleanup(func() { assert.NoError(t, node.Stop()) })
	}
	require.NoError(t, err)
	return nodes
}

func startPair(t *testing.T) *servers.RedisPair {
	t.Parallel()
	pair, err := servers.StartRedisPair(t.Context())
	t.Cleanup(func() { assert.NoError(t, pair.Stop()) })
	require.NoError(t, err)
	return pair
}

// Promise: The transport is configuration.
func TestConformance(t *testing.T) {
	t.Parallel()
	t.Run("single", func(t *testing.T) {
		f, _ := private(t)
		conforms(t, f.url)
	})
	t.Run("sentinel", func(t *testing.T) { conforms(t, startPair(t).URL()) })
	t.Run("cluster", func(t *testing.T) {
		nodes := startCluster(t)
		conforms(t, "redis://"+nodes[0].Addr()+"?mode=cluster", "redis://"+nodes[1].Addr())
	})
}
