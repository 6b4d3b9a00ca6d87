package queue_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestInstancesShareKeysInOrder(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		const keys, each = 8, 30
		var (
			mu      sync.Mutex
			next    = map[string]int{}
			running = map[string]bool{}
			luck    = rand.New(rand.NewPCG(1, 2))
		)
		for range 3 {
			c := in.Peer().Consume(queue.Config{Queue: jobs, Ordered: true, Limit: 3, Lease: lease})
			handle := func(ctx context.Context, d *queue.Delivery) error {
				key := d.Message.Metadata[envelope.Key]
				mu.Lock()
				assert.False(t, running[key], "two messages of a key at once")
				assert.Equal(t, strconv.Itoa(next[key]), d.Message.UUID)
				running[key] = true
				fate := luck.IntN(10)
				mu.Unlock()

				_, err := in.DB.Now(ctx) // work that takes a moment
				mu.Lock()
				if running[key] = false; fate > 1 {
					next[key]++
				}
				mu.Unlock()
				switch fate {
				case 0:
					return errors.New("nack")
				case 1:
					return c.Postpone(ctx, tables.Postponement{}, d)
				}
				return err
			}
			in.Go(func(ctx context.Context) error { c.Work(ctx, ctx, handle); return nil })
		}
		for i := range each {
			for key := range keys {
				in.Enqueue(job(strconv.Itoa(i), strconv.Itoa(key)))
			}
		}
		in.Stored().Queued().Await(0)
		require.Zero(t, in.Stored().KeysInUse().Count())
		mu.Lock()
		defer mu.Unlock()
		for key := range keys {
			require.Equal(t, each, next[strconv.Itoa(key)])
		}
	})
}

func TestChangingOrderFreesWaitingRows(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx, sub := t.Context(), tables.Subscription{Queue: jobs, Service: "shop", Handler: "stock", Topic: "topic", Ordered: true}
		_, err := queue.Subscribe(ctx, in.DB, sub, 0)
		require.NoError(t, err)
		in.Enqueue(job("a", "k"), job("b", "k"))
		c := in.Consume(ordered)
		claim(t, c, "a")
		c.Close()

		sub.Ordered = false
		_, err = queue.Subscribe(ctx, in.DB, sub, 0)
		require.ErrorContains(t, err, "millrace subscription set stock unordered")
		require.NoError(t, in.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return queue.SetOrdered(ctx, tx, jobs, false) }))
		_, err = queue.Subscribe(ctx, in.DB, sub, 0)
		require.NoError(t, err)
		claim(t, in.Consume(queue.Config{Queue: jobs}), "a", "b")
	})
}
