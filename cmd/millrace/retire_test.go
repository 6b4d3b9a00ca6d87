//go:build integration && brokers

package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
)

func TestABrokerThatIsAwayCountsUntilItIsRetired(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := newBank(t, db, fmt.Sprintf("{kind: rocketmq, url: %q, partitions: 1}", testenv.RocketMQURL(t)))
		stop := b.start()
		b.pay(1, 1)
		b.balances(1)
		stop()

		// The service has also seen a second broker, which the name server no longer knows.
		pool := instance.Of(b.Router().Store()).Pool()
		notes, err := tables.Marks.BrokerNotes(t.Context(), pool, b.Config.Service, "")
		require.NoError(t, err)
		for i := range notes {
			notes[i].Broker = "broker-z"
		}
		require.NoError(t, tables.Marks.SaveBrokerNotes(t.Context(), pool, b.Config.Service, notes))

		status, err := b.Router().Admin().Status(t.Context())
		require.NoError(t, err)
		assert.Nil(t, status.Handlers[0].Broker)
		assert.Contains(t, status.BrokerError, "millrace transport retire broker-z")
		assert.Contains(t, b.run(exitFailed, "subscription remove ledger --yes"), `broker "broker-z"`)

		b.pay(2, 4, outbox.Key("1"))
		b.pay(5, 9)
		b.start()
		booked := func() []int { return b.Numbers("SELECT amount FROM books ORDER BY amount") }
		testenv.Eventually(t, "the payments without a key", func() bool { return len(booked()) >= 6 })
		assert.Equal(t, []int{1, 5, 6, 7, 8, 9}, booked())

		assert.Contains(t, b.run(exitNotFound, "transport retire broker-y --yes"), `["broker-a" "broker-z"]`)
		b.run(exitRefused, "transport retire broker-z")
		b.run(0, "transport retire broker-z --yes")
		b.balances(9)
		b.await("a count of the backlog", func(h admin.HandlerStatus) bool { return h.Broker != nil })
		assert.Regexp(t, `retired +- +broker broker-z`, b.run(0, "audit"))
	})
}
