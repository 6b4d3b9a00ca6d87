package integration_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
	"github.com/millrace-go/millrace/store"
)

// BenchmarkFeatures times each feature once, with default settings on the SQL transport, at two sizes.
// If an item costs more at the larger size, that feature's cost grows faster than its work.
func BenchmarkFeatures(b *testing.B) {
	few, many := []int{500, 5000}, []int{10_000, 1_000_000}
	for _, feature := range []struct {
		name  string
		sizes []int
		// prepare returns the work that is timed.
		prepare func(t *trial) func()
	}{
		{"plain", few, flow(router.NewTopic[string]("paid"), 256)},
		{"sealed", few, flow(router.NewTopic[string]("card").Sealed(), 256)},
		{"plain-100kB", []int{500}, flow(router.NewTopic[string]("paid"), 100_000)},
		{"sealed-100kB", []int{500}, flow(router.NewTopic[string]("card").Sealed(), 100_000)},
		{"prepared", few, preparedFlow},
		{"saga", []int{200, 2000}, sagaFlow},
		{"backfill", []int{2000, 20_000}, backfillFlow},
		{"erase", many, eraseKey},
		{"groups", many, groupPoison},
		{"upgrade", many, upgrade},
	} {
		for _, driver := range testenv.Drivers() {
			for _, size := range feature.sizes {
				b.Run(fmt.Sprintf("%s/%s/%d", feature.name, driver, size), func(b *testing.B) {
					b.StopTimer()
					for range b.N {
						work := feature.prepare(&trial{B: b, driver: driver, db: testenv.NewDatabase(b, driver).Open(b), size: size, done: make(chan struct{}, size)})
						b.StartTimer()
						work()
						b.StopTimer()
					}
					b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/item")
				})
			}
		}
	}
}

// A trial is one feature on a new database.
type trial struct {
	*testing.B
	driver string
	db     *sql.DB
	size   int
	done   chan struct{}
}

func (t *trial) router(cfg router.Config) *router.Router {
	cfg.Service, cfg.Database.Driver = "shop", t.driver
	t.db.SetMaxIdleConns(50)
	r, err := router.New(t.Context(), cfg, t.db, router.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// run runs the router until all items are done. Meanwhile, 16 writers call write for each item.
func (t *trial) run(r *router.Router, write func(n int) error) {
	var running errgroup.Group
	var next atomic.Int64
	running.Go(func() error { return r.Run(t.Context()) })
	t.Cleanup(func() { require.NoError(t, running.Wait()) })
	for range 16 {
		running.Go(func() (err error) {
			for n := int(next.Add(1)); n <= t.size && err == nil; n = int(next.Add(1)) {
				err = write(n)
			}
			return err
		})
	}
	for range t.size {
		testenv.Receive(t, t.done)
	}
}

func (t *trial) publish(r *router.Router, topic router.Topic[string], value string) error {
	tx, err := t.db.BeginTx(t.Context(), nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := topic.Publish(t.Context(), r, tx, value); err != nil {
		return err
	}
	return tx.Commit()
}

func (t *trial) handle(context.Context, *sql.Tx, string) error { t.done <- struct{}{}; return nil }

// crowd was sent in the last hours.
func (t *trial) crowd() teststore.Crowd {
	const first, step = 1_000_000, 10 * time.Millisecond
	return teststore.Crowd{
		First: first, Size: t.size, Start: time.Now().Add(-3 * first * step), Step: step, Linked: true, Payload: []byte(strconv.Quote(strings.Repeat(".", 254))),
	}
}

func flow(topic router.Topic[string], bytes int) func(*trial) func() {
	return func(t *trial) func() {
		var cfg router.Config
		if topic.IsSealed() {
			t.Setenv("BENCH_KEY", base64.StdEncoding.EncodeToString([]byte("a key of thirty-two bytes, exact")))
			cfg.Encryption = router.EncryptionConfig{KeyVariables: map[string]string{"k1": "BENCH_KEY"}, CurrentKey: "k1"}
		}
		r := t.router(cfg)
		topic.Handle(r, "books", t.handle)
		var value strings.Builder
		for value.Len() < bytes {
			value.WriteString(rand.Text()) // the database must not compress the plaintext only
		}
		return func() { t.run(r, func(int) error { return t.publish(r, topic, value.String()) }) }
	}
}

func preparedFlow(t *trial) func() {
	r, paid := t.router(router.Config{}), router.NewTopic[string]("paid")
	paid.Handle(r, "books", t.handle)
	commit := func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil }
	return func() {
		t.run(r, func(n int) error { return paid.PrepareAndRun(t.Context(), r, strconv.Itoa(n), commit) })
	}
}

// sagaFlow has three steps, which makes seven messages and three timers for each instance.
func sagaFlow(t *trial) func() {
	r, placed := t.router(router.Config{}), router.NewTopic[string]("placed")
	checkout := saga.New[string](r, "checkout")
	same := func(order string) string { return order }
	saga.Start(checkout, placed, same, func(_ context.Context, s *saga.Instance[string], order string) error { s.State = order; return nil })
	for _, name := range []string{"reserve", "charge", "ship"} {
		action := saga.NewAction(name, router.NewTopic[string](name), router.NewTopic[string](name+".back"))
		saga.Step(checkout, action, time.Hour, same)
		action.Handle(r, func(context.Context, *sql.Tx, *string) error { return nil }, func(context.Context, *sql.Tx, string) error { return nil })
	}
	checkout.OnCompleted(func(ctx context.Context, s *saga.Instance[string]) error { return t.handle(ctx, s.Tx, s.State) })
	return func() { t.run(r, func(n int) error { return t.publish(r, placed, strconv.Itoa(n)) }) }
}

func backfillFlow(t *trial) func() {
	r := t.router(router.Config{Handlers: map[string]router.HandlerConfig{"report": {Backfill: 24 * time.Hour}}})
	teststore.Of(t, r.Store()).SendCrowd("shop", "paid", t.crowd())
	router.NewTopic[string]("paid").Handle(r, "report", t.handle)
	return func() { t.run(r, func(int) error { return nil }) }
}

// eraseKey erases one message in 10,000.
func eraseKey(t *trial) func() {
	r := t.router(router.Config{})
	stored := teststore.Of(t, r.Store())
	stored.SendCrowd("shop", "paid", t.crowd())
	stored.RecordCrowd("shop", "books", "paid", t.crowd())
	stored.Sent().Analyze()
	stored.Recorded().Analyze()
	return func() {
		result, err := r.Admin().Erase(t.Context(), admin.Erasure{Key: "k42"})
		require.NoError(t, err)
		require.Len(t, result.Erased, t.size/10_000)
	}
}

func groupPoison(t *trial) func() {
	r := t.router(router.Config{})
	stored := teststore.Of(t, r.Store())
	stored.PoisonCrowd("shop", "books", "paid", t.crowd())
	stored.Poison().Analyze()
	return func() {
		groups, err := r.Admin().Groups(t.Context(), admin.Selection{})
		require.NoError(t, err)
		require.Len(t, groups, 10)
		require.Equal(t, t.size/10, groups[0].Count)
	}
}

// upgrade migrates a history and an inbox of schema 2.
func upgrade(t *trial) func() {
	stored := teststore.In(t, t.driver, t.db)
	stored.CreateSchema2()
	stored.SendCrowd("shop", "paid", t.crowd())
	stored.RecordCrowdAsSchema2("shop", "books", "paid", t.crowd())
	return func() {
		_, err := store.New(t.Context(), t.db, store.Config{Driver: t.driver, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
	}
}
