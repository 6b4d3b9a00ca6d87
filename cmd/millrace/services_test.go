package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestManyServicesOnOneCommandLine(t *testing.T) {
	t.Parallel()
	bus := testenv.NewDatabase(t, "sqlite")
	transport := fmt.Sprintf("{driver: sqlite, dsn: %q}", bus.DSN)
	till, books := newBank(t, testenv.NewDatabase(t, "sqlite"), transport), newBank(t, testenv.NewDatabase(t, "sqlite"), transport)
	books.topic = till.topic
	both := " -c " + till.config + " -c " + books.config
	stop := books.start()
	till.Start(till.Router())
	till.pay(1, 2)
	books.balances(2)
	stop()
	till.pay(3, 5)
	books.await("a backlog on the bus", func(h admin.HandlerStatus) bool { return *h.Broker == 3 })
	testenv.Eventually(t, "an empty outbox", func() bool { return read[admin.Status](till, 0, "status").Outbox.Backlog == 0 })
	teststore.In(t, bus.Driver, bus.Open(t)).Queued().Delete()

	alone := till.run(0, "reconcile --until 0s")
	assert.NotContains(t, alone, "Nothing is missing.")
	assert.Contains(t, alone, "no database that was read has a subscriber")
	assert.Empty(t, read[[]admin.Gap](till, 0, "reconcile --until 0s"))
	assert.Equal(t, 3, read[admin.Reconciliation](till, exitAttention, "reconcile --until 0s"+both).Gaps[0].Missing)
	assert.Regexp(t, `PAY:2 .* sent(?s:.*)/ledger +consumed`, till.run(0, "trace PAY:2"+both))
	assert.Contains(t, till.run(0, "follow PAY:3"+both), "or lost")
	till.run(exitNotFound, "follow PAY:9")

	assert.Contains(t, till.run(exitUsage, "resend --yes"+both), "add --service NAME")
	assert.Contains(t, till.run(exitUsage, "pause ledger --service nobody"+both), "the configs are for")
	assert.Contains(t, till.run(exitUsage, "status -c "+till.config+both), "give each service once")
	assert.Equal(t, 3, read[admin.Result](till, 0, "resend --yes --service "+till.Config.Service+both).Done)
	books.start()
	books.balances(5)

	gone := filepath.Join(t.TempDir(), "gone.yaml")
	require.NoError(t, os.WriteFile(gone, fmt.Appendf(nil, "service: gone\ndatabase: {driver: sqlite, dsn: %q}\n", filepath.Join(t.TempDir(), "no", "such.db")), 0o600))
	assert.Regexp(t, `ledger(?s:.*)gone +NO ANSWER`, till.run(exitFailed, "status -c "+gone+both))
	assert.Contains(t, till.run(exitFailed, "reconcile --until 0s -c "+gone+both), "Not checked: the database of gone")
}

func TestAReplayIsAJobWithAnOutcome(t *testing.T) {
	b := sqliteBank(t)
	b.buggy.Store(true)
	stop := b.start()
	b.pay(1, 3)
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 3 })
	assert.Contains(t, b.run(0, "poison replay --all --yes"), "millrace jobs show 1 --wait")
	assert.Contains(t, b.run(exitAttention, "jobs show 1 --wait"), "0 handled, 3 failed again, 0 still waiting")
	assert.Regexp(t, `Replaced by +[456]`, b.run(0, "poison show 1"))

	stop()
	b.buggy.Store(false)
	assert.EqualValues(t, 2, read[admin.Job](b, 0, "poison discard --all --yes --detach").ID)
	b.run(0, "jobs stop 2")
	b.run(exitRefused, "jobs stop 2")
	assert.Contains(t, b.run(0, "poison replay --all --yes --detach"), "Started job 3")
	b.start()
	b.balances(3)
	assert.True(t, read[admin.Job](b, 0, "jobs show 3 --wait").Succeeded())
	assert.Regexp(t, `3 handled(?s:.*)stopped +0 of 3 +0 discarded, 3 not reached`, b.run(0, "jobs list"))
}
