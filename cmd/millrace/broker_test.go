//go:build integration

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
)

// Promise: Nothing vanishes.
func TestAWipedBrokerCostsNothing(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := newBank(t, db, fmt.Sprintf("{kind: amqp, url: %q}", testenv.AMQPURL(t)))
		wipe := func() { testenv.WipeAMQP(t, b.Config.Service, b.topic.Name(), "ledger") }
		t.Cleanup(wipe)
		lose := func(from, to int) {
			stop := b.Start(b.Router())
			b.pay(from, to)
			b.await("a backlog in the broker", func(h admin.HandlerStatus) bool { return h.Broker != nil && int(*h.Broker) == 1+to-from })
			stop()
			wipe()
		}
		stop := b.start()
		b.pay(1, 20)
		b.balances(20)
		stop()

		lose(21, 70)
		gaps := read[[]admin.Gap](b, exitAttention, "reconcile --until 0s")
		require.Len(t, gaps, 1)
		assert.Equal(t, []any{50, new(int64(0))}, []any{gaps[0].Missing, gaps[0].Broker})
		assert.Contains(t, b.run(0, "resend --dry-run"), "would resend 50 messages")
		assert.Equal(t, 50, read[admin.Result](b, 0, "resend --yes").Done)
		stop = b.start()
		b.balances(70)
		stop()

		// As for a subscriber in another database: everything goes through the broker again.
		lose(71, 80)
		b.start()
		assert.Equal(t, 80, read[admin.Result](b, 0, "resend --everyone --since 1h --yes").Done)
		b.balances(80)
		b.run(0, "reconcile --until 0s")
	})
}

func TestTheOperatorDrainsOrAbandonsATransport(t *testing.T) {
	t.Parallel()
	b := newBank(t, testenv.NewDatabase(t, "sqlite"), fmt.Sprintf("{kind: amqp, url: %q}", testenv.AMQPURL(t)))
	t.Cleanup(func() { testenv.WipeAMQP(t, b.Config.Service, b.topic.Name(), "ledger") })
	b.start()()
	stop := b.Start(b.Router())
	b.pay(1, 5)
	b.await("a backlog in the broker", func(h admin.HandlerStatus) bool { return h.Broker != nil && *h.Broker == 5 })
	testenv.Eventually(t, "a heartbeat", func() bool { return strings.Contains(b.run(0, "instances"), "running") })
	assert.Contains(t, b.run(exitRefused, "transport drain"), "the forwarder is running")
	stop()
	assert.Contains(t, b.run(0, "transport drain"), "Moved 5 messages")
	stop = b.start()
	b.balances(5)
	stop()
	b.run(exitRefused, "transport abandon")
	b.run(0, "transport abandon --yes")
	assert.Regexp(t, `abandon +- +the amqp transport of handler ledger(?s:.*)drain`, b.run(0, "audit"))
}

func TestTheOperatorGetsInWhileTheBusIsDown(t *testing.T) {
	t.Parallel()
	bus, link := testenv.NewDatabase(t, "postgres").Link(t)
	b := newBank(t, testenv.NewDatabase(t, "sqlite"), fmt.Sprintf("{driver: postgres, dsn: %q}", bus.DSN))
	assert.Regexp(t, `service +001_core.sql.*\nbus +001_core.sql`, b.run(0, "migrate apply"))
	b.start()()
	link.Cut()
	assert.Regexp(t, `The broker did not answer, so its backlog is not counted.\n +handler "ledger" last ran on the bus(?s:.*)ledger(?s:.*)going on without the transport`, b.run(0, "status"))
	b.run(exitRefused, "subscription remove ledger --yes")
}
