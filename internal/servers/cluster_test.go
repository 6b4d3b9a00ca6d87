//go:build integration && cluster

// Three brokers are too slow for every run; `make integration-latest` sets the cluster tag.

package servers_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestClusterOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	c, err := servers.StartCluster(t.Context())
	require.NoError(t, err)
	stopAtEnd(t, c)
	conn, err := amqp.Dial(c.Nodes[1].URL())
	require.NoError(t, err)
	enqueue(t, conn)
	first, err := c.Leader(t.Context(), "kept")
	require.NoError(t, err)
	require.Same(t, c.Nodes[1], first, "a queue starts on the node that declared it")

	first.Kill()
	var second *servers.RabbitMQ
	testenv.Eventually(t, "a new leader", func() bool {
		second, err = c.Leader(t.Context(), "kept")
		return err == nil
	})
	require.NotSame(t, first, second)
	requireQueued(t, second)

	require.NoError(t, first.Start(t.Context()))
	requireQueued(t, first)
}
