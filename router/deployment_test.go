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
	"github.com/millrace-go/millrace/internal/testenv/teststore"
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

// newSchema makes a schema beside the shop's own. Its name needs quoting.
func newSchema(s *shop) (name, quoted string) {
	name = testenv.Name(s, "Mill-race")
	quoted, cascade := `"`+name+`"`, " CASCADE"
	if s.Database.Driver == "mysql" {
		quoted, cascade = "`"+name+"`", ""
	}
	s.Exec("CREATE SCHEMA " + quoted)
	s.Cleanup(func() { s.Exec("DROP SCHEMA " + quoted + cascade) })
	return name, quoted
}

// Promise: Data is exact.
func TestASchemaQualifiesEveryStatement(t *testing.T) {
	test := func(s *shop) {
		ctx := s.Context()
		var quoted string
		s.Config.Database.Schema, quoted = newSchema(s)
		s.Config.Handlers = map[string]router.HandlerConfig{"stock": {Rate: 1000, Breaker: router.BreakerConfig{Failures: 100}}}
		r := s.Router()
		var broken atomic.Bool
		broken.Store(true)
		s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, e event) error {
			if e.N == 1 && broken.Load() {
				return errors.New("out of stock")
			}
			return record(ctx, tx, "stock", e.N)
		}, router.Ordered(), router.AllowKeyless())
		s.Start(r)
		s.PublishAll(r, 3, func(n int) []outbox.Option { return append(numberedID(n), outbox.Key("k")) })
		entry := s.AwaitPoison(r, poison.Open, 1)[0]
		broken.Store(false)
		_, err := r.Admin().Replay(ctx, admin.Selection{IDs: []int64{entry.ID}}, admin.Bulk{})
		require.NoError(s, err)
		require.NoError(s, s.Topic.PrepareAndRun(ctx, r, event{N: 3}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil }))
		s.Expect("stock", upTo(4)...)

		_, status := r.Admin().Status(ctx)
		_, search := r.Admin().Search(ctx, "m1", "", 0)
		_, reconcile := r.Admin().Reconcile(ctx, admin.Window{})
		_, throughput := r.Admin().Throughput(ctx, time.Second, 2)
		require.NoError(s, errors.Join(status, search, reconcile, throughput))
		assert.Equal(s, 4, s.Stored().Schema(quoted).Recorded().Count())
		require.NoError(s, r.Store().Clean(ctx, s.Config.Service, store.Retention{Inbox: 2, History: 1, Resolved: 1}))

		pending, err := store.Pending(ctx, s.DB, s.Database.Driver)
		require.NoError(s, err)
		assert.Equal(s, 1, pending[0].Version, "the connection's own schema has no tables, so a statement without the schema would have failed")

		s.Config.Database.Schema = "absent"
		_, err = router.New(ctx, s.Config, s.DB)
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
	first.Exec(steps[0].SQL)

	second := *first
	name, quoted := newSchema(first)
	second.Database.DSN = strings.Replace(first.Database.DSN, "search_path=", "search_path="+url.QueryEscape(quoted+","), 1)
	second.DB = second.Database.Open(t)
	_, err = router.New(t.Context(), second.Config, second.DB)
	require.ErrorContains(t, err, "may be another deployment's")
	require.ErrorContains(t, err, "set database.schema")
	ownTables := "SELECT COUNT(*) FROM pg_tables WHERE schemaname = '" + name + "'"
	assert.Equal(t, []int{0}, first.Numbers(ownTables), "the refused deployment made tables")

	second.Config.Database.Schema = name
	second.Publish(second.Router(), 1)
	assert.Zero(t, first.Stored().Queued().Count())
	assert.Equal(t, 1, second.Stored().Queued().Count())
}

func TestABusFurtherDownTheSearchPathNeedsItsSchema(t *testing.T) {
	t.Parallel()
	other := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	other.Router()
	name, quoted := newSchema(other)
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	s.Config.Transport = router.TransportConfig{Driver: "postgres", DSN: strings.Replace(other.Database.DSN, "search_path=", "search_path="+url.QueryEscape(quoted+","), 1)}
	_, err := router.New(t.Context(), s.Config, s.DB)
	require.ErrorContains(t, err, "transport.schema")

	s.Config.Transport.Schema = name
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)
	s.Publish(r, 1)
	s.Expect("stock", 1)
	assert.Zero(t, other.Stored().Subscriptions().Count())
	assert.Equal(t, 1, other.Stored().Schema(quoted).Subscriptions().Count())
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

// Promise: Only the message's own failures count.
func TestAQuietInstanceFollowsAFailover(t *testing.T) {
	t.Parallel()
	pair := started(servers.StartPair(t.Context()))(t)
	s := newShop(t, testenv.Database{Driver: "postgres", DSN: pair.URL()}, "sql")
	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)
	s.Publish(r, 0)
	s.Expect("stock", 0)
	s.Stored().Queued().Await(0)
	// This process only publishes, so it has no poller.
	publisher := *s
	publisher.DB = s.Database.Open(t)
	publishing := publisher.Router()

	stale, err := s.Database.Open(t).Conn(t.Context())
	require.NoError(t, err)
	defer stale.Close()

	require.NoError(t, pair.FailOver(t.Context()))
	send := func() error {
		tx, err := publisher.DB.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer tx.Rollback()
		_, err = s.Topic.Send(store.WithTx(t.Context(), tx), publishing, event{N: 1})
		return cmp.Or(err, tx.Commit())
	}
	require.ErrorContains(t, send(), "read-only")
	testenv.Eventually(t, "the publisher to reach the new primary", func() bool { return send() == nil })
	publisher.Expect("stock", 0, 1)

	tx, err := stale.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	_, err = s.Topic.Send(store.WithTx(t.Context(), tx), publishing, event{N: 2})
	require.Error(t, err, "a transaction on the old primary cannot commit, so its message must not be sent")
}

func TestHealthFollowsAReadOnlyServer(t *testing.T) {
	t.Parallel()
	server := started(servers.StartMySQL(t.Context(), "--log-bin", "--server-id=1"))(t)
	root := newShop(t, testenv.Database{Driver: "mysql", DSN: server.URL()}, "sql")
	root.Router()
	root.Exec("CREATE USER shop@'127.0.0.1'", "GRANT SELECT, INSERT, UPDATE, DELETE ON test.* TO shop@'127.0.0.1'")
	s := *root
	s.DB = testenv.Database{Driver: "mysql", DSN: strings.Replace(server.URL(), "root@", "shop@", 1)}.Open(t)
	var log logBuffer
	r := s.Router(log.option())
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)

	root.Exec("SET GLOBAL read_only = 1")
	testenv.Eventually(t, "the poller to notice", func() bool { return strings.Contains(log.String(), "read-only") })
	awaitHealth(&s, r, "200 alive", "503 the database takes no writes")
	expectSeries(&s, r, series{"database_up": 0})
	root.Exec("SET GLOBAL read_only = 0")
	awaitHealth(&s, r, "200 alive", "200 ready")
	s.Publish(r, 0)
	s.Expect("stock", 0)

	// This server has a binary log, which the shared one may lack.
	_, err := router.New(t.Context(), s.Config, testenv.Database{Driver: "mysql", DSN: server.URL() + "?binlog_format=STATEMENT"}.Open(t))
	assert.ErrorContains(t, err, "binlog_format")
}

// Promise: Only the message's own failures count.
func TestReadOnlyConnectionsAreReplaced(t *testing.T) {
	onServers(t, func(s *shop) {
		r, other := s.Router(), *s
		other.DB = s.Database.Open(s)
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		var all []*sql.Conn
		for range s.DB.Stats().MaxOpenConnections {
			conn, err := s.DB.Conn(s.Context())
			require.NoError(s, err)
			_, err = conn.ExecContext(s.Context(), instance.Of(r.Store()).Pick("SET SESSION TRANSACTION READ ONLY", "SET default_transaction_read_only = on", ""))
			require.NoError(s, err)
			all = append(all, conn)
		}
		for _, conn := range all {
			require.NoError(s, conn.Close())
		}
		other.PublishAll(other.Router(), 20, nil)
		other.Expect("stock", upTo(20)...)
		assert.Zero(s, other.Stored().Recorded().AfterFailures().Count())
	})
}

// Promise: Data is exact.
func TestStartUpNamesTheSettingInTheWay(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "mysql"), "sql")
	for setting, value := range map[string]string{"autocommit": "0", "completion_type": "1", "sql_select_limit": "0", "sql_safe_updates": "1"} {
		database := s.Database
		database.DSN += map[bool]string{false: "?", true: "&"}[strings.Contains(database.DSN, "?")] + setting + "=" + value
		_, err := store.New(t.Context(), database.Open(t), store.Config{Driver: "mysql"})
		assert.ErrorContains(t, err, setting)
	}
	s.Router()
	noDatabase := testenv.Database{Driver: "mysql", DSN: s.Database.DSN[:strings.LastIndex(s.Database.DSN, "/")+1]}
	_, err := store.New(t.Context(), noDatabase.Open(t), store.Config{Driver: "mysql", Schema: "test"})
	assert.ErrorContains(t, err, "names no database")
	s.Exec("ALTER TABLE " + s.Stored().Sent().Table() + " ENGINE = MyISAM")
	_, err = router.New(t.Context(), s.Config, s.DB)
	assert.ErrorContains(t, err, s.Stored().Sent().Table()+" (MyISAM)")
}

func TestStartUpNamesAMissingPermission(t *testing.T) {
	onServers(t, func(s *shop) {
		s.Topic = s.Topic.Optional()
		db := instance.Of(s.Router().Store())
		user, limited := testenv.Name(s, "u"), *s
		user = user[max(0, len(user)-30):]
		stored := s.Stored()
		grant := func(what string, sets ...teststore.Set) {
			for _, set := range sets {
				s.Exec("GRANT " + what + " ON " + set.Table() + " TO " + user + db.Pick("@'127.0.0.1'", "", ""))
			}
		}
		if s.Database.Driver == "mysql" {
			s.Exec("CREATE USER " + user + "@'127.0.0.1' IDENTIFIED BY 'test'")
			s.Cleanup(func() { s.Exec("DROP USER " + user + "@'127.0.0.1'") })
			limited.Database.DSN = user + ":test" + s.Database.DSN[strings.LastIndex(s.Database.DSN, "@"):]
		} else {
			s.Exec("CREATE ROLE "+user, "DO $$ BEGIN EXECUTE format('GRANT USAGE ON SCHEMA %I TO "+user+"', current_schema()); END $$")
			s.Cleanup(func() { s.Exec("DROP OWNED BY "+user, "DROP ROLE "+user) })
			limited.Database.DSN += "&role=" + user
		}
		grant("SELECT", stored.Migrations())
		limited.DB = limited.Database.Open(s)
		_, err := router.New(s.Context(), limited.Config, limited.DB)
		require.ErrorContains(s, err, "a secret could be sent in plaintext: grant SELECT on "+stored.Topics().Table())

		grant("SELECT", stored.Topics())
		var log logBuffer
		awaitHealth(&limited, limited.Router(log.option()), "200 alive", "503 the database takes no writes")
		assert.Contains(s, log.String(), "cannot publish")

		grant("INSERT", stored.Queued())
		publisher := limited.Router()
		limited.Publish(publisher, 0)
		awaitHealth(&limited, publisher, "200 alive", "200 ready")

		sender := limited
		sender.UseBus("sqlite")
		route, err := s.Topic.Send(s.Context(), sender.Router(), event{}, outbox.Optional())
		require.NoError(s, err)
		assert.Equal(s, middleware.ViaOutbox, route, "the forwarder records what this user may not")
		s.AwaitLog("Send goes by the outbox")

		grant("SELECT, INSERT, UPDATE, DELETE", stored.Queued(), stored.KeysInUse(), stored.Poison(), stored.PoisonParts())
		err = limited.Router().Run(testenv.Patience(s))
		assert.ErrorContains(s, err, "the database refuses Millrace's work")
		assert.ErrorContains(s, err, stored.Sent().Table())
		assert.ErrorContains(s, publisher.Outbox().Forward(testenv.Patience(s), nil, outbox.ForwardConfig{}), stored.Sent().Table())
	})
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	postgres := started(servers.StartPostgres(t.Context()))(t)
	pooler := started(servers.StartPgBouncer(t.Context(), postgres))(t)
	const fix = "default_query_exec_mode=exec"
	s := newShop(t, testenv.Database{Driver: "postgres", DSN: pooler.URL() + "&" + fix}, "sql")
	s.Config.Database.Schema, _ = newSchema(s)
	_, err := router.New(t.Context(), s.Config, testenv.Database{Driver: "postgres", DSN: pooler.URL()}.Open(t))
	require.ErrorContains(t, err, fix)

	r := s.Router()
	s.Topic.Handle(r, "stock", recorder("stock"), router.Ordered())
	s.Topic.Handle(r, "stats", recorder("stats"), router.GroupCommit(8))
	s.Start(r)
	s.PublishAll(r, 40, func(n int) []outbox.Option { return []outbox.Option{outbox.Key(fmt.Sprint(n % 8))} })
	s.Expect("stock", upTo(40)...)
	s.Expect("stats", upTo(40)...)
}

func TestAHandlersOwnMissingStatementIsNoOutage(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
	r := s.Router()
	s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, _ event) error {
		_, err := tx.ExecContext(ctx, "EXECUTE absent")
		return err
	})
	s.Start(r)
	s.Publish(r, 0)
	assert.Contains(t, s.AwaitPoison(r, poison.Open, 1)[0].Error, "26000")
}

// expectCached handles messages with Redis in front of the inbox, and waits until each server has some.
func expectCached(t *testing.T, cfg router.RedisConfig, holding ...*servers.Server) {
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	s.Config.Redis = cfg
	r, published := s.Router(), 0
	s.Topic.Handle(r, "stock", recorder("stock"))
	s.Start(r)
	for _, server := range holding {
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		testenv.Eventually(t, "a cached message in each node", func() bool {
			s.Publish(r, published) // again and again, because a busy machine can make the router bypass Redis
			published++
			return client.DBSize(t.Context()).Val() > 0
		})
		require.NoError(t, client.Close())
	}
	s.Expect("stock", upTo(published)...)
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
	s.Config.Redis = router.RedisConfig{Mode: "sentinel", URL: sentinel.URL()}
	_, err := router.New(t.Context(), s.Config, s.DB)
	assert.ErrorContains(t, err, "master_name")
}
