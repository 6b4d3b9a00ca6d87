//go:build integration

package pgxrouter_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

func TestPgxBehindPgBouncer(t *testing.T) {
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, postgres.Stop()) })
	pooler, err := servers.StartPgBouncer(t.Context(), postgres)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pooler.Stop()) })

	const fix, notListening = "default_query_exec_mode=exec", "not listening for notifications through a pooler"
	direct := testenv.Database{Driver: "postgres", DSN: postgres.URL()}
	// The subtests run in turn, each on new tables.
	run := func(name string, test func(s *shop)) {
		t.Run(name, func(t *testing.T) {
			_, err := direct.Open(t).ExecContext(testenv.Patience(t), "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
			require.NoError(t, err)
			s := newShopOn(t, testenv.Database{Driver: "postgres", DSN: pooler.URL() + "&" + fix})
			s.DB = direct.Open(t)
			test(s)
		})
	}

	run("handlers work", func(s *shop) {
		workOfEveryKind(s)
		_, err := pgxrouter.New(s.Context(), s.Config, testenv.Database{Driver: "postgres", DSN: pooler.URL()}.OpenPgx(s))
		assert.ErrorContains(s, err, fix)
	})
	run("a statement that is left behind is cancelled", func(s *shop) {
		pids := make(chan int, 1)
		s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Timeout: time.Hour}}
		publish(s, serve(s, leavesAStatement(s, pids)), 1)
		awaitGone(s, testenv.Receive(s, pids))
		expect(s, 1)
	})
	run("auto polls", func(s *shop) {
		serve(s, record)
		s.AwaitLog(notListening)
		publish(s, s.Router(), 1)
		expect(s, 1)
	})
	run("auto wakes a process that is connected directly", func(s *shop) {
		worker := newShopOn(s.T, direct)
		woken := wakes(worker, idleWorker(worker), tables.OutboxQueue("shop"))
		awaitListener(worker, 0)
		publish(s, s.Router(), 1)
		testenv.Receive(s, woken)
	})
	run("under always, polling makes up for the hints that the pooler drops", func(s *shop) {
		s.Config.Database.Notify = "always"
		serve(s, record)
		publish(s, s.Router(), 1)
		expect(s, 1)
		assert.Zero(s, s.Logs.Count(notListening))
	})
}
