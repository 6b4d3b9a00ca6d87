package router_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/router"
)

type (
	shop  = testshop.Shop
	event = testshop.Event
)

var record, recorder = testshop.Record, testshop.Recorder

// everywhere runs test on each database and transport, and on a pgx pool.
func everywhere(t *testing.T, test func(s *shop)) {
	t.Helper()
	t.Parallel()
	testenv.EachTransport(t, func(t *testing.T, kind string, database testenv.Database) { test(newShop(t, database, kind)) })
	if slices.Contains(testenv.Drivers(), "postgres") {
		onPgx(t, test)
	}
}

// onPgx runs test as a subtest whose routers come from pgxrouter.
func onPgx(t *testing.T, test func(s *shop)) {
	t.Run("pgx", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, testenv.NewDatabase(t, "postgres"), "sql")
		openPgx(s, 8)
		test(s)
	})
}

func openPgx(s *shop, size int) {
	s.Pool = s.Database.OpenPgx(s, func(c *pgxpool.Config) { c.MaxConns = int32(size) })
}

// limitPool sets the size of the pool for the routers that are made after it. Zero is no limit.
func limitPool(s *shop, size int) {
	if s.Pool == nil {
		s.DB.SetMaxOpenConns(size)
		return
	}
	openPgx(s, cmp.Or(size, 1000))
}

// inUse counts the connections that are taken from the routers' pool.
func inUse(s *shop) int {
	if s.Pool == nil {
		return s.DB.Stats().InUse
	}
	return int(s.Pool.Stat().AcquiredConns())
}

// onSQLite runs a test that does not depend on the database or the transport.
func onSQLite(t *testing.T) *shop {
	t.Helper()
	t.Parallel()
	return newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
}

func newShop(t *testing.T, database testenv.Database, transport string) *shop {
	s := testshop.New(t, database, transport, router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport))
	s.DB.SetMaxOpenConns(8)
	return s
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// awaitHandled waits until n messages are done and none is leased, so that moving the clock ends no lease.
func awaitHandled(s *shop, n int) {
	s.Helper()
	testenv.Eventually(s, "handled messages", func() bool {
		return s.Stored().Recorded().Count() >= n && s.Stored().Queued().Claimed().Count() == 0
	})
}

// advance moves the database's clock, as the router sees it.
func advance(r *router.Router, d time.Duration) { instance.Of(r.Store()).Advance(d) }

// wasMoved reports whether a call was cancelled because its partition has gone to an instance that started later.
func wasMoved(s *shop, err error) bool {
	kind := s.Config.Transport.Kind
	return errors.Is(err, context.Canceled) && (kind == "kafka" || kind == "rocketmq")
}
