package store_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

const day = 24 * time.Hour

var expired = flag.Int("expired", 4500, "how many expired rows of each table are cleaned up under traffic")

func handled(service, id string) tables.Record {
	return tables.Record{InboxKey: tables.InboxKey{Service: service, Handler: "stock", Topic: "paid", ID: id}, Outcome: tables.Handled}
}

// fillFinished writes n inbox records, and a history row for each.
func fillFinished(t *testing.T, in *teststore.Instance, service string, n int) {
	records := make([]tables.Record, n)
	for i := range records {
		records[i] = handled(service, service+strconv.Itoa(i))
	}
	for batch := range slices.Chunk(records, 100) {
		_, err := tables.Inbox.Insert(t.Context(), in.DB.Pool(), batch...)
		require.NoError(t, err)
	}
	in.Stored().SendRecorded(service)
}

// Modelled on https://github.com/Particular/NServiceBus.Persistence.Sql/issues/778
func TestInstancesCleanUnderTraffic(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx := t.Context()
		fillFinished(t, in, "shop", *expired)
		box, err := outbox.New(ctx, in.Store, outbox.Config{Service: "shop"})
		require.NoError(t, err)
		require.NoError(t, box.Publish("paid", outbox.NewMessage(nil, outbox.ID("old and unsent"))))
		in.DB.Advance(31 * day)

		var started, committed atomic.Int64
		business := func() error {
			tx, err := in.Pool.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			if _, err := tables.Inbox.Insert(ctx, in.DB.On(tx), handled("shop", fmt.Sprint(started.Add(1), " new"))); err != nil {
				return err
			}
			if err := box.Add(ctx, tx, "paid", outbox.NewMessage(nil)); err != nil {
				return err
			}
			time.Sleep(2 * time.Millisecond)       // the application's own work
			defer time.Sleep(2 * time.Millisecond) // SQLite has no queue for its write lock
			return tx.Commit()
		}
		stopTraffic := in.Go(func(traffic context.Context) error {
			var writers sync.WaitGroup
			for range map[bool]int{true: 1, false: 4}[in.Driver == "sqlite"] {
				writers.Go(func() {
					for traffic.Err() == nil && assert.NoError(t, business()) {
						committed.Add(1)
					}
				})
			}
			writers.Wait()
			return nil
		})
		peers := []*teststore.Instance{in.Peer(), in.Peer(), in.Peer()}
		testenv.Eventually(t, "traffic", func() bool { return committed.Load() > 0 })
		var cleaning sync.WaitGroup
		for _, peer := range peers {
			peer.DB.Advance(31 * day)
			cleaning.Go(func() { assert.NoError(t, peer.Store.Clean(ctx, "shop", store.Retention{})) })
		}
		cleaning.Wait()
		stopTraffic()

		require.Zero(t, in.Stored().Sent().Count())
		require.EqualValues(t, committed.Load(), in.Stored().Recorded().Count())
		require.EqualValues(t, committed.Load()+1, in.Stored().Queued().Count())
	})
}

// Promise: Any number of instances.
func TestCleanKeepsWhatIsOpenOrYoungOrAnotherServices(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx := t.Context()
		fillFinished(t, in, "shop", 1)
		fillFinished(t, in, "Shop", 1)
		box, err := outbox.New(ctx, in.Store, outbox.Config{Service: "shop"})
		require.NoError(t, err)
		dead, err := poison.New(in.Store, "shop")
		require.NoError(t, err)
		for _, id := range []string{"settled", "open"} {
			_, err := box.Prepare(ctx, "paid", message.NewMessage(id, nil))
			require.NoError(t, err)
			require.NoError(t, dead.Add(ctx, poison.Failure{Topic: "paid", Message: message.NewMessage(id, nil)}))
		}
		require.NoError(t, box.Settle(ctx, "paid", "settled", outbox.Rollback))
		entries, err := dead.List(ctx, poison.Filter{MessageID: "settled"})
		require.NoError(t, err)
		require.NoError(t, dead.Discard(ctx, entries[0].ID))

		leftAfter := func(d time.Duration) (left []int) {
			in.DB.Advance(d)
			require.NoError(t, in.Store.Clean(ctx, "shop", store.Retention{}))
			stored := in.Stored()
			for _, set := range []teststore.Set{stored.Sent(), stored.Recorded(), stored.Decisions(), stored.Poison(), stored.PoisonBodies()} {
				left = append(left, set.Count())
			}
			return left
		}
		require.Equal(t, []int{2, 2, 2, 2, 2}, leftAfter(6*day))
		require.Equal(t, []int{1, 2, 2, 2, 2}, leftAfter(23*day))
		require.Equal(t, []int{1, 1, 1, 1, 1}, leftAfter(2*day))
		require.ErrorContains(t, in.Store.Clean(ctx, "shop", store.Retention{Inbox: day}), "the inbox must outlast the history")
	})
}

func TestOneInstanceStartsEachChore(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		for range 2 {
			var starts atomic.Int64
			var asking sync.WaitGroup
			for range 5 {
				asking.Go(func() {
					if mine, err := tables.Chores.Start(t.Context(), in.DB.DB, "clean", time.Hour); assert.NoError(t, err) && mine {
						starts.Add(1)
					}
				})
			}
			asking.Wait()
			require.EqualValues(t, 1, starts.Load())
			in.DB.Advance(time.Hour)
		}
	})
}
