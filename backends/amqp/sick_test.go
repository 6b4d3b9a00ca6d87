//go:build integration

package amqp_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv/sicktest"
)

// frozenQueue suspends a queue's process, so the broker neither confirms nor rejects its messages.
func frozenQueue(t *testing.T, broker *servers.RabbitMQ) {
	f := on(t, broker.URL())
	f.queueType = "classic"
	healthy := f.handler("healthy")
	healthy.Topic += "-healthy"
	b, sender := f.open(amqp.Config{}), f.open(amqp.Config{})
	f.declare(b, f.sub)
	f.declare(b, healthy)
	sickArrivals, healthyArrivals := f.consume(b, f.sub), f.consume(b, healthy)
	signal := func(what string) {
		out, err := broker.Ctl(t.Context(), "eval",
			fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<%q>>)), sys:%s(amqqueue:get_pid(Q)).`, f.queue(), what))
		require.NoError(t, err, out)
	}
	signal("suspend")
	resume := sync.OnceFunc(func() { signal("resume") })
	defer resume() // or the queue could not be deleted
	sicktest.Run(t, sender, resume,
		sicktest.Place{Topic: f.sub.Topic, Key: strconv.Itoa, Arrivals: sickArrivals},
		sicktest.Place{Topic: healthy.Topic, Key: func(int) string { return "one key" }, Arrivals: healthyArrivals})
}
