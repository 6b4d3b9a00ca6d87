//go:build unix && integration

package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// A path is one of the ways in which a message reaches a handler.
type path struct {
	setting
	keyed bool
}

var paths = map[string]path{
	"sql/mysql":            {setting{"mysql", overSQL}, false},
	"sql/postgres/ordered": {setting{"postgres", overSQL}, true},
	"amqp/postgres":        {setting{"postgres", overAMQP}, false},
	"amqp/mysql/ordered":   {setting{"mysql", overAMQP}, true},
}

// Promise: Nothing vanishes.
func TestMessageThatKillsItsProcessIsPoison(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		st := open(t, onShared(t, p.setting, spec{Lease: shortLease, Work: 20 * time.Millisecond}))
		const killer = 4
		orders := make([]order, 12)
		for i := range orders {
			orders[i] = order{ID: int64(i), Account: i % 4, Seq: i, Keyed: p.keyed, Exits: i == killer}
		}
		st.submit(orders...)
		finish(t, st, violations{Poisoned: 1})

		require.Equal(t, killer, st.count("SELECT order_id FROM refunds WHERE cause LIKE 'crashed: %, 3 times'"))
		if p.transport == overSQL { // a broker may leave copies, and each is counted for itself
			require.LessOrEqual(t, st.count("SELECT COUNT(*) FROM runs"), 5, "only its first two runs are not counted")
		}
	})
}

// Modelled on https://github.com/dotnetcore/CAP/issues/1228
// Promise: Long jobs.
func TestLongHandlerKeepsItsLeaseUntilKilled(t *testing.T) {
	together(t, paths, func(t *testing.T, p path) {
		const lease = 3 * time.Second
		st := open(t, onShared(t, p.setting, spec{Lease: lease}))
		owner := st.hang(p.keyed)

		time.Sleep(3 * lease) // how long the handler runs is the point
		require.Equal(t, 1, st.count("SELECT COUNT(*) FROM runs"))
		require.Zero(t, teststore.In(t, st.Driver, st.db).Queued().AtHandlers().TakenOver().Count(), "no peer has taken over")

		owner.kill()
		require.Equal(t, 2, finish(t, st, violations{}).Effects, "one in each handler of the topic")
		require.Equal(t, 2, st.count("SELECT COUNT(DISTINCT instance) FROM runs"))
	})
}

func onPrivate(t *testing.T, driver string) (*servers.Server, spec) {
	t.Helper()
	server := startDatabase(t, driver)
	return server, spec{Service: "shop", Driver: driver, DSN: server.URL(), Lease: shortLease, Work: 10 * time.Millisecond}
}

// Modelled on https://github.com/ThreeDotsLabs/watermill/issues/576
func TestBacklogSurvivesDumpAndRestore(t *testing.T) {
	together(t, drivers, func(t *testing.T, driver string) {
		old, s := onPrivate(t, driver)
		st := open(t, s)
		// The backlog has a leased row, rows behind it in its key's order, and rows in the outbox.
		st.hang(true)
		st.submit(order{ID: 2, Account: -1, Seq: 1, Keyed: true})
		st.load(5)
		st.signalAll(syscall.SIGSTOP) // so that none takes over from another
		for _, in := range st.instances {
			in.kill()
		}
		st.submit(order{ID: 3, Account: -1, Seq: 2, Keyed: true}, order{ID: 4})

		fresh, s := onPrivate(t, driver)
		require.NoError(t, old.CopyTo(t.Context(), fresh))
		old.Kill()
		restored := newStage(showingLogs(t), s)
		require.GreaterOrEqual(t, restored.verdict().Lost, 6, "there is a backlog")

		restored.submit(order{ID: 5, Account: -1, Seq: 3, Keyed: true})
		restored.allow(10)
		restored.start()
		require.GreaterOrEqual(t, finish(t, restored, violations{}).Messages, 5+10*fewAccounts)
	})
}

// Modelled on https://github.com/MassTransit/MassTransit/issues/5944
func TestDatabaseOutageIsQuietAndPasses(t *testing.T) {
	together(t, drivers, func(t *testing.T, driver string) {
		server, s := onPrivate(t, driver)
		st := open(t, s)
		st.load(10)
		server.Kill()
		time.Sleep(4 * shortLease) // how long it is away is the point
		require.NoError(t, server.Start(t.Context()))
		st.allow(2)
		require.GreaterOrEqual(t, finish(t, st, violations{}).Messages, 12*fewAccounts)

		// One line for the queues and one for each handler, in each process, every half minute.
		logs := st.logs()
		require.Positive(t, strings.Count(logs, " WARN "))
		require.LessOrEqual(t, strings.Count(logs, " WARN "), 2*6*instances)
		require.NotContains(t, logs, " ERROR ")
		t.Log(logs)
	})
}
