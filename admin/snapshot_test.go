//go:build integration

package admin_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/router"
)

// These tests have servers of their own, because a snapshot concerns a whole server.

func snapshotConcern(s *testshop.Shop, r *router.Router) string {
	for _, c := range s.StatusOf(r).Concerns {
		if c.Kind == "old_snapshot" {
			return c.Text
		}
	}
	return ""
}

func awaitSnapshotConcern(s *testshop.Shop, r *router.Router, want string) (text string) {
	s.Helper()
	testenv.Eventually(s, want, func() bool { text = snapshotConcern(s, r); return strings.Contains(text, want) })
	return text
}

// laterRouter has a clock that is two minutes ahead.
func laterRouter(s testshop.Shop, dsn string) *router.Router {
	s.DB = testenv.Database{Driver: s.Database.Driver, DSN: dsn}.Open(s)
	s.Config.Database.SkipMigrations = true
	r := s.Router()
	instance.Of(r.Store()).Advance(2 * time.Minute)
	return r
}

func holdSnapshot(t *testing.T, database testenv.Database, process string) (tx *sql.Tx, pid int) {
	tx, err := database.Open(t).BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	require.NoError(t, tx.QueryRow("SELECT "+process+", COUNT(*) AS secret FROM effects").Scan(&pid, new(int)))
	return tx, pid
}

func TestStatusNamesAnOldSnapshotOnPostgres(t *testing.T) {
	t.Parallel()
	pair, err := servers.StartPair(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pair.Stop()) })
	s := testshop.New(t, testenv.Database{Driver: "postgres", DSN: pair.URL()}, "sql")
	now := s.Router()
	s.Exec("CREATE ROLE looker LOGIN", "GRANT SELECT ON ALL TABLES IN SCHEMA public TO looker", "ALTER TABLE "+s.Stored().Queued().Table()+" SET (autovacuum_enabled = off)")
	r, limited := laterRouter(*s, pair.URL()), laterRouter(*s, strings.Replace(pair.URL(), "postgres@", "looker@", 1))
	manyTransactions := func() {
		s.Exec("DO $$ BEGIN FOR i IN 1..10000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$")
	}

	tx, pid := holdSnapshot(t, testenv.Database{Driver: "postgres", DSN: pair.URL() + "&application_name=report"}, "pg_backend_pid()")
	s.Exec("SELECT txid_current()")
	assert.Empty(t, snapshotConcern(s, r), "it keeps no dead rows")
	s.Stored().QueueCrowd(s.Config.Service, "paid", teststore.Crowd{Size: tables.ManyDead})
	s.Stored().Queued().Delete()
	holder := fmt.Sprintf(`process %d, user "postgres", application "report"`, pid)
	assert.NotContains(t, awaitSnapshotConcern(s, r, holder+", open for 2m"), "secret")
	assert.Empty(t, snapshotConcern(s, now), "it is young")
	assert.Empty(t, snapshotConcern(s, limited), "it may be young")
	manyTransactions()
	awaitSnapshotConcern(s, limited, holder+": let it finish")
	require.NoError(t, tx.Rollback())
	assert.Empty(t, snapshotConcern(s, r))

	s.Exec("BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'transfer'")
	awaitSnapshotConcern(s, limited, `the prepared transaction "transfer"`)
	s.Exec("ROLLBACK PREPARED 'transfer'")

	standby := testenv.Database{Driver: "postgres", DSN: pair.ReplicaURL()}
	set := func(settings ...string) {
		on := testshop.Shop{T: t, DB: standby.Open(t)}
		for _, setting := range settings {
			on.Exec("ALTER SYSTEM SET "+setting, "SELECT pg_reload_conf()")
		}
	}
	awaitRow := func(query string) { testenv.Eventually(t, query, func() bool { return len(s.Numbers(query)) > 0 }) }
	set("wal_receiver_status_interval = 1", "wal_retrieve_retry_interval = 100", "hot_standby_feedback = on")
	awaitRow("SELECT pid FROM pg_stat_replication WHERE backend_xmin IS NOT NULL AND replay_lsn = pg_current_wal_lsn()")
	holdSnapshot(t, standby, "pg_backend_pid()")
	manyTransactions()
	awaitSnapshotConcern(s, limited, "the feedback of the standby")
	s.Exec("SELECT pg_create_physical_replication_slot('reports')")
	set("primary_slot_name = reports")
	awaitSnapshotConcern(s, limited, `the replication slot "reports"`)
}

func TestStatusNamesAnOldSnapshotOnMySQL(t *testing.T) {
	t.Parallel()
	server, err := servers.StartMySQL(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	s := testshop.New(t, testenv.Database{Driver: "mysql", DSN: server.URL()}, "sql")
	now := s.Router()
	s.Exec("CREATE USER looker@'127.0.0.1'", "GRANT SELECT ON test.* TO looker@'127.0.0.1'")
	r := laterRouter(*s, server.URL()+"?time_zone=%27%2B08%3A00%27")

	tx, pid := holdSnapshot(t, s.Database, "CONNECTION_ID()")
	s.Exec("INSERT INTO effects (n) VALUES (0)")
	for range 100 {
		s.Exec("UPDATE effects SET n = n + 1")
	}
	assert.Empty(t, snapshotConcern(s, r), "no message has passed")
	s.Stored().SendCrowd(s.Config.Service, "paid", teststore.Crowd{Size: tables.ManyDead, Start: time.Now()})
	assert.NotContains(t, awaitSnapshotConcern(s, r, fmt.Sprintf(`process %d, user "root", open for 2m`, pid)), "secret")
	assert.Empty(t, snapshotConcern(s, now), "it is young")
	assert.Empty(t, snapshotConcern(s, laterRouter(*s, strings.Replace(server.URL(), "root@", "looker@", 1))), "that user lacks PROCESS")
	require.NoError(t, tx.Rollback())
	testenv.Eventually(t, "the concern to end", func() bool { return snapshotConcern(s, r) == "" })
}
