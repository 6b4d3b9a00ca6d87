package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

func TestWholeLifeOfAMessage(t *testing.T) { teststore.Each(t, wholeLife) }

// wholeLife takes messages through every table, over the SQL transport.
func wholeLife(t *testing.T, in *teststore.Instance) {
	ctx, stock := t.Context(), tables.HandlerQueue("shop", "stock")
	box, err := outbox.New(ctx, in.Store, outbox.Config{Service: "shop", FirstCheck: time.Hour})
	require.NoError(t, err)
	dead, err := poison.New(in.Store, "shop")
	require.NoError(t, err)
	bus, err := sql.New(ctx, in.Store, sql.Config{})
	require.NoError(t, err)
	_, err = queue.Subscribe(ctx, in.DB, tables.Subscription{Queue: stock, Service: "shop", Handler: "stock", Topic: "paid", Ordered: true}, 0)
	require.NoError(t, err)
	in.Go(func(ctx context.Context) error { return box.Forward(ctx, bus, outbox.ForwardConfig{}) })
	consumer := in.Consume(queue.Config{Queue: stock, Ordered: true, Limit: 10})
	next := func(id, payload string) *queue.Delivery {
		t.Helper()
		claimed := in.Next(consumer, 1)
		require.Equal(t, []string{id}, teststore.IDs(claimed))
		require.Equal(t, payload, string(claimed[0].Message.Payload))
		return claimed[0]
	}

	const odd = "\xff\x00'\\?$1{now}é"
	tx := in.Begin()
	require.NoError(t, box.Add(ctx, tx, "paid",
		outbox.NewMessage([]byte(odd), outbox.ID(odd), outbox.Key(odd)),
		outbox.NewMessage(nil, outbox.ID("second"), outbox.Key(odd)),
		outbox.NewMessage(nil, outbox.ID("timer"), outbox.At(time.Now().Add(time.Hour)))))
	require.NoError(t, tx.Commit())

	require.NoError(t, consumer.Postpone(ctx, tables.Postponement{Reason: "retry", Attempts: "[]"}, next(odd, odd)))
	require.NoError(t, consumer.Postpone(ctx, tables.Postponement{}, next(odd, odd)))
	d := next(odd, odd)
	require.Equal(t, "[]", string(d.Attempts))
	require.NoError(t, dead.Add(queue.With(ctx, d), poison.Failure{Handler: "stock", Topic: "paid", Message: d.Message, Error: "no stock"}))
	entries, err := dead.List(ctx, poison.Filter{Error: "stock", Key: odd})
	require.NoError(t, err)
	require.Len(t, entries, 1)
	require.NoError(t, dead.Replay(ctx, entries[0].ID))
	next(odd, odd).Ack()
	next("second", "").Ack()

	_, err = box.Prepare(ctx, "paid", outbox.NewMessage([]byte("half"), outbox.ID("prepared")))
	require.NoError(t, err)
	require.NoError(t, box.Settle(ctx, "paid", "prepared", outbox.Commit))
	next("prepared", "half").Ack()

	tx = in.Begin()
	result, err := box.Cancel(ctx, tx, "paid", "timer")
	require.NoError(t, err)
	require.Equal(t, outbox.Cancelled, result)
	require.NoError(t, tx.Commit())

	in.Stored().Queued().Await(0)
	require.Equal(t, 3, in.Stored().Sent().Count())
	in.DB.Advance(31 * 24 * time.Hour)
	require.NoError(t, in.Store.Clean(ctx, "shop", store.Retention{}))
	stored := in.Stored()
	for _, set := range []teststore.Set{stored.Sent(), stored.KeysInUse(), stored.Decisions(), stored.Poison(), stored.PoisonParts()} {
		require.Zero(t, set.Count(), set)
	}
}
