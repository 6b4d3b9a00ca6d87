//go:build integration

package router_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/middleware/redisdedup"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// onServers runs test on MySQL and PostgreSQL, with the SQL transport.
func onServers(t *testing.T, test func(s *shop)) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(newShop(t, testenv.NewDatabase(t, driver), "sql"))
		})
	}
}

// started stops a private server when the test ends.
func started[S interface{ Stop() error }](server S, err error) func(*testing.T) S {
	return func(t *testing.T) S {
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, server.Stop()) })
		return server
	}
}

func (s *shop) exec(statements ...string) {
	s.Helper()
	for _, statement := range statements {
		_, err := s.db.Exec(statement)
		require.NoError(s, err, statement)
	}
}

// newSchema makes a schema beside the shop's own. Its name needs quoting.
func (s *shop) newSchema() (name, quoted string) {
	name = testenv.Name(s, "Mill-race")
	quoted, cascade := `"`+name+`"`, " CASCADE"
	if s.database.Driver == "mysql" {
		quoted, cascade = "`"+name+"`", ""
	}
	s.exec("CREATE SCHEMA " + quoted)
	s.Cleanup(func() { s.exec("DROP SCHEMA " + quoted + cascade) })
	return name, quoted
}

func TestASchemaQualifiesEveryStatement(t *testing.T) {
	test := func(s *shop) {
		ctx := s.Context()
		var quoted string
		s.cfg.Database.Schema, quoted = s.newSchema()
		s.cfg.Handlers = map[string]router.HandlerConfig{"stock": {Rate: 1000, Breaker: router.BreakerConfig{Failures: 100}}}
		r := s.router()
		var broken atomic.Bool
		broken.Store(true)
		s.topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 1 && broken.Load() {
				return errors.New("out of stock")
			}
			return record(ctx, tx, "stock", e.N)
		}, router.Ordered(), router.AllowKeyless())
		s.run(r)
		s.publishAll(r, 3, func(n int) []outbox.Option { return append(numberedID(n), outbox.Key("k")) })
		entry := s.awaitPoison(r, poison.Open, 1)[0]
		broken.Store(false)
		_, err := r.Admin().Replay(ctx, admin.Selection{IDs: []int64{entry.ID}}, admin.Bulk{})
		require.NoError(s, err)
		require.NoError(s, s.topic.PrepareAndRun(ctx, r, event{3}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil }))
		s.expect("stock", upTo(4)...)

		_, status := r.Admin().Status(ctx)
		_, search := r.Admin().Search(ctx, "m1", "", 0)
		_, reconcile := r.Admin().Reconcile(ctx, admin.Window{})
		_, throughput := r.Admin().Throughput(ctx, time.Second, 2)
		require.NoError(s, errors.Join(status, search, reconcile, throughput))
		assert.Equal(s, []int{4}, s.numbers("SELECT COUNT(*) FROM "+quoted+".millrace_inbox"))
		require.NoError(s, r.Store().Clean(ctx, s.cfg.Service, store.Retention{Inbox: 2, History: 1, Resolved: 1}))

		pending, err := store.Pending(ctx, s.db, s.database.Driver)
		require.NoError(s, err)
		assert.Equal(s, 1, pending[0].Version, "the connection's own schema has no tables, so a statement without the schema would have failed")

		s.cfg.Database.Schema = "absent"
		_, err = router.New(ctx, s.cfg, s.db)
		assert.ErrorContains(s, err, `no schema "absent"`)
	}
	onServers(t, test)
	onPgx(t, test)
}

func TestTablesFurtherDownTheSearchPathAreRefused(t *testing.T) {
	t.Parallel()
	first := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	steps, err := store.Migrations("postgres")
	require.NoError(t, err)
	first.exec(steps[0].SQL)

	second := *first
	name, quoted := first.newSchema()
	second.database.DSN = strings.Replace(first.database.DSN, "search_path=", "search_path="+url.QueryEscape(quoted+","), 1)
	second.db = second.database.Open(t)
	_, err = router.New(t.Context(), second.cfg, second.db)
	require.ErrorContains(t, err, "may be another deployment's")
	require.ErrorContains(t, err, "set database.schema")
	ownTables := "SELECT COUNT(*) FROM pg_tables WHERE schemaname = '" + name + "'"
	assert.Equal(t, []int{0}, first.numbers(ownTables), "the refused deployment made tables")

	second.cfg.Database.Schema = name
	second.publish(second.router(), 1)
	assert.Equal(t, []int{0}, first.numbers("SELECT COUNT(*) FROM millrace_queue"))
	assert.Equal(t, []int{1}, second.numbers("SELECT COUNT(*) FROM millrace_queue"))
}

func TestABusFurtherDownTheSearchPathNeedsItsSchema(t *testing.T) {
	t.Parallel()
	other := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	other.router()
	name, quoted := other.newSchema()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	s.cfg.Transport = router.TransportConfig{Driver: "postgres", DSN: strings.Replace(other.database.DSN, "search_path=", "search_path="+url.QueryEscape(quoted+","), 1)}
	_, err := router.New(t.Context(), s.cfg, s.db)
	require.ErrorContains(t, err, "transport.schema")

	s.cfg.Transport.Schema = name
	r := s.router()
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)
	s.publish(r, 1)
	s.expect("stock", 1)
	assert.Equal(t, []int{0}, other.numbers("SELECT COUNT(*) FROM millrace_subscriptions"))
	assert.Equal(t, []int{1}, other.numbers("SELECT COUNT(*) FROM "+quoted+".millrace_subscriptions"))
}

func TestASearchPathThatBeginsWithAMissingSchemaIsRefused(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t, "postgres")
	for first, refused := range map[string]bool{"absent,": true, `"$user", "Ab,""sent",`: true, `"$user", `: false, "$user,": false, "": false} {
		on := database
		on.DSN = strings.Replace(on.DSN, "search_path=", "search_path="+url.PathEscape(first), 1)
		_, err := store.New(t.Context(), on.Open(t), store.Config{Driver: "postgres"})
		if refused {
			assert.ErrorContains(t, err, "which does not exist", first)
		} else {
			assert.NoError(t, err, first)
		}
	}
}

func TestAQuietInstanceFollowsAFailover(t *testing.T) {
	t.Parallel()
	pair := started(servers.StartPair(t.Context()))(t)
	s := newShop(t, testenv.Database{Driver: "postgres", DSN: pair.URL()}, "sql")
	r := s.router()
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)
	s.publish(r, 0)
	s.expect("stock", 0)
	s.awaitEmptyQueues()
	// This process only publishes, so it has no poller.
	publisher := *s
	publisher.db = s.database.Open(t)
	publishing := publisher.router()

	stale, err := s.database.Open(t).Conn(t.Context())
	require.NoError(t, err)
	defer stale.Close()

	require.NoError(t, pair.FailOver(t.Context()))
	send := func() error {
		tx, err := publisher.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer tx.Rollback()
		_, err = s.topic.Send(store.WithTx(t.Context(), tx), publishing, event{1})
		return cmp.Or(err, tx.Commit())
	}
	require.ErrorContains(t, send(), "read-only")
	testenv.Eventually(t, "the publisher to reach the new primary", func() bool { return send() == nil })
	publisher.expect("stock", 0, 1)

	tx, err := stale.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	_, err = s.topic.Send(store.WithTx(t.Context(), tx), publishing, event{2})
	require.Error(t, err, "a transaction on the old primary cannot commit, so its message must not be sent")
}

func TestHealthFollowsAReadOnlyServer(t *testing.T) {
	t.Parallel()
	server := started(servers.StartMySQL(t.Context(), "--log-bin", "--server-id=1"))(t)
	root := newShop(t, testenv.Database{Driver: "mysql", DSN: server.URL()}, "sql")
	root.router()
	root.exec("CREATE USER shop@'127.0.0.1'", "GRANT SELECT, INSERT, UPDATE, DELETE ON test.* TO shop@'127.0.0.1'")
	s := *root
	s.db = testenv.Database{Driver: "mysql", DSN: strings.Replace(server.URL(), "root@", "shop@", 1)}.Open(t)
	var log logBuffer
	r := s.router(log.option())
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)

	root.exec("SET GLOBAL read_only = 1")
	testenv.Eventually(t, "the poller to notice", func() bool { return strings.Contains(log.String(), "read-only") })
	s.awaitHealth(r, "200 alive", "503 the database takes no writes")
	s.expectSeries(r, series{"database_up": 0})
	root.exec("SET GLOBAL read_only = 0")
	s.awaitHealth(r, "200 alive", "200 ready")
	s.publish(r, 0)
	s.expect("stock", 0)

	// This server has a binary log, which the shared one may lack.
	_, err := router.New(t.Context(), s.cfg, testenv.Database{Driver: "mysql", DSN: server.URL() + "?binlog_format=STATEMENT"}.Open(t))
	assert.ErrorContains(t, err, "binlog_format")
}

func TestReadOnlyConnectionsAreReplaced(t *testing.T) {
	onServers(t, func(s *shop) {
		r, other := s.router(), *s
		other.db = s.database.Open(s)
		s.topic.Handle(r, "stock", recorder("stock"))
		s.run(r)
		var all []*sql.Conn
		for range s.db.Stats().MaxOpenConnections {
			conn, err := s.db.Conn(s.Context())
			require.NoError(s, err)
			_, err = conn.ExecContext(s.Context(), instance.Of(r.Store()).Pick("SET SESSION TRANSACTION READ ONLY", "SET default_transaction_read_only = on", ""))
			require.NoError(s, err)
			all = append(all, conn)
		}
		for _, conn := range all {
			require.NoError(s, conn.Close())
		}
		other.publishAll(other.router(), 20, nil)
		other.expect("stock", upTo(20)...)
		assert.Equal(s, []int{0}, other.numbers("SELECT COUNT(*) FROM millrace_inbox WHERE attempts IS NOT NULL"))
	})
}

func TestStartUpNamesTheSettingInTheWay(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "mysql"), "sql")
	for setting, value := range map[string]string{"autocommit": "0", "completion_type": "1", "sql_select_limit": "0", "sql_safe_updates": "1"} {
		database := s.database
		database.DSN += map[bool]string{false: "?", true: "&"}[strings.Contains(database.DSN, "?")] + setting + "=" + value
		_, err := store.New(t.Context(), database.Open(t), store.Config{Driver: "mysql"})
		assert.ErrorContains(t, err, setting)
	}
	s.router()
	noDatabase := testenv.Database{Driver: "mysql", DSN: s.database.DSN[:strings.LastIndex(s.database.DSN, "/")+1]}
	_, err := store.New(t.Context(), noDatabase.Open(t), store.Config{Driver: "mysql", Schema: "test"})
	assert.ErrorContains(t, err, "names no database")
	s.exec("ALTER TABLE millrace_history ENGINE = MyISAM")
	_, err = router.New(t.Context(), s.cfg, s.db)
	assert.ErrorContains(t, err, "millrace_history (MyISAM)")
}

func TestStartUpNamesAMissingPermission(t *testing.T) {
	onServers(t, func(s *shop) {
		s.topic = s.topic.Optional()
		db := instance.Of(s.router().Store())
		user, limited := testenv.Name(s, "u"), *s
		user = user[max(0, len(user)-30):]
		grant := func(what string, tables ...string) {
			for _, table := range tables {
				s.exec("GRANT " + what + " ON millrace_" + table + " TO " + user + db.Pick("@'127.0.0.1'", "", ""))
			}
		}
		if s.database.Driver == "mysql" {
			s.exec("CREATE USER " + user + "@'127.0.0.1' IDENTIFIED BY 'test'")
			s.Cleanup(func() { s.exec("DROP USER " + user + "@'127.0.0.1'") })
			limited.database.DSN = user + ":test" + s.database.DSN[strings.LastIndex(s.database.DSN, "@"):]
		} else {
			s.exec("CREATE ROLE "+user, "DO $$ BEGIN EXECUTE format('GRANT USAGE ON SCHEMA %I TO "+user+"', current_schema()); END $$")
			s.Cleanup(func() { s.exec("DROP OWNED BY "+user, "DROP ROLE "+user) })
			limited.database.DSN += "&role=" + user
		}
		grant("SELECT", "migrations")
		limited.db = limited.database.Open(s)
		var log logBuffer
		limited.awaitHealth(limited.router(log.option()), "200 alive", "503 the database takes no writes")
		assert.Contains(s, log.String(), "cannot publish")

		grant("INSERT", "queue")
		publisher := limited.router()
		limited.publish(publisher, 0)
		limited.awaitHealth(publisher, "200 alive", "200 ready")

		grant("SELECT, INSERT, UPDATE, DELETE", "queue", "holders", "poison", "poison_parts")
		err := limited.router().Run(testenv.Patience(s))
		assert.ErrorContains(s, err, "the database refuses Millrace's work")
		assert.ErrorContains(s, err, "millrace_history")
		assert.ErrorContains(s, publisher.Outbox().Forward(testenv.Patience(s), nil, outbox.ForwardConfig{}), "millrace_history")
	})
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	postgres := started(servers.StartPostgres(t.Context()))(t)
	pooler := started(servers.StartPgBouncer(t.Context(), postgres))(t)
	const fix = "default_query_exec_mode=exec"
	s := newShop(t, testenv.Database{Driver: "postgres", DSN: pooler.URL() + "&" + fix}, "sql")
	s.cfg.Database.Schema, _ = s.newSchema()
	_, err := router.New(t.Context(), s.cfg, testenv.Database{Driver: "postgres", DSN: pooler.URL()}.Open(t))
	require.ErrorContains(t, err, fix)

	r := s.router()
	s.topic.Handle(r, "stock", recorder("stock"), router.Ordered())
	s.topic.Handle(r, "stats", recorder("stats"), router.GroupCommit(8))
	s.run(r)
	s.publishAll(r, 40, func(n int) []outbox.Option { return []outbox.Option{outbox.Key(fmt.Sprint(n % 8))} })
	s.expect("stock", upTo(40)...)
	s.expect("stats", upTo(40)...)
}

func TestAHandlersOwnMissingStatementIsNoOutage(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	r := s.router()
	s.topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, _ event) error {
		_, err := tx.ExecContext(ctx, "EXECUTE absent")
		return err
	})
	s.run(r)
	s.publish(r, 0)
	assert.Contains(t, s.awaitPoison(r, poison.Open, 1)[0].Error, "26000")
}

// expectCached handles messages with Redis in front of the inbox, and waits until each server has some.
func expectCached(t *testing.T, cfg router.RedisConfig, holding ...*servers.Server) {
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	s.cfg.Redis = cfg
	r, published := s.router(), 0
	s.topic.Handle(r, "stock", recorder("stock"))
	s.run(r)
	for _, server := range holding {
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		testenv.Eventually(t, "a cached message in each node", func() bool {
			s.publish(r, published) // again and again, because a busy machine can make the router bypass Redis
			published++
			return client.DBSize(t.Context()).Val() > 0
		})
		require.NoError(t, client.Close())
	}
	s.expect("stock", upTo(published)...)
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	nodes, err := servers.StartRedisCluster(testenv.Patience(t))
	for _, node := range nodes {
		started(node, nil)(t)
	}
	require.NoError(t, err)
	expectCached(t, router.RedisConfig{Mode: "cluster", URL: "redis://" + nodes[0].Addr()}, nodes...)

	single := redis.NewClient(&redis.Options{Addr: nodes[0].Addr()})
	defer single.Close()
	deduper, err := redisdedup.New(single, redisdedup.Config{})
	require.NoError(t, err)
	for id := 0; err == nil && id < 100; id++ { // half of the ids belong to the other node
		_, err = deduper.Once(t.Context(), middleware.Key{ID: fmt.Sprint(id)}, func(context.Context) error { return nil })
	}
	assert.ErrorContains(t, err, "set redis.mode to cluster")
}

func TestRedisSentinel(t *testing.T) {
	t.Parallel()
	primary := started(servers.StartRedis(t.Context()))(t)
	sentinel := started(servers.StartSentinel(t.Context(), primary))(t)
	expectCached(t, router.RedisConfig{Mode: "sentinel", URL: sentinel.URL() + "?master_name=main"}, primary)

	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	s.cfg.Redis = router.RedisConfig{Mode: "sentinel", URL: sentinel.URL()}
	_, err := router.New(t.Context(), s.cfg, s.db)
	assert.ErrorContains(t, err, "master_name")
}
