package store_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

var oddFlags = map[string][]string{
	"sqlite": {"_pragma=foreign_keys(1)&_pragma=case_sensitive_like(1)"},
	"mysql": {
		"interpolateParams=true&clientFoundRows=true&parseTime=true&loc=Asia%2FTokyo&time_zone=%27%2B09%3A00%27",
		"interpolateParams=true&charset=latin1&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY%27",
		"collation=utf8mb4_general_ci&time_zone=%27-08%3A00%27&columnsWithAlias=true&sql_mode=%27TRADITIONAL%27",
	},
	"postgres": {
		"default_query_exec_mode=simple_protocol&timezone=Asia/Tokyo",
		"default_query_exec_mode=exec&default_transaction_isolation=serializable",
	},
}

// Each case has a pool of one connection, too.
//
// Promise: Data is exact.
func TestConnectionSettingsChangeNothing(t *testing.T) {
	t.Parallel()
	for _, driver := range testenv.Drivers() {
		for _, flags := range oddFlags[driver] {
			t.Run(driver, func(t *testing.T) {
				t.Parallel()
				t.Log(flags)
				in := teststore.Open(t, withFlags(testenv.NewDatabase(t, driver), flags), 1)
				now, err := in.DB.Now(t.Context())
				require.NoError(t, err)
				require.WithinDuration(t, time.Now(), now, 10*time.Minute)
				idsCompareAsBytes(t, in)
				messagesMakeTheRound(t, in)
			})
		}
	}
}

// lookalikes are equal under some collation.
var lookalikes = []string{"e", "E", "é", "e ", "e\x00", "\xff", "\xfe"}

func idsCompareAsBytes(t *testing.T, in *teststore.Instance) {
	for _, wantNew := range []bool{true, false} {
		for _, id := range lookalikes {
			for _, service := range []string{"shop", "Shop"} {
				isNew, err := tables.Inbox.Insert(t.Context(), in.DB.Pool(), handled(service, id))
				require.NoError(t, err)
				require.Equal(t, wantNew, isNew, "%s %q", service, id)
			}
		}
	}
}

// messagesMakeTheRound goes through the outbox, the SQL transport, a retry and the poison store.
func messagesMakeTheRound(t *testing.T, in *teststore.Instance) {
	ctx, stock := t.Context(), tables.HandlerQueue("shop", "stock")
	box, err := outbox.New(ctx, in.Store, outbox.Config{Service: "shop"})
	require.NoError(t, err)
	dead, err := poison.New(in.Store, "shop")
	require.NoError(t, err)
	bus, err := sql.New(ctx, in.Store, sql.Config{})
	require.NoError(t, err)
	_, err = queue.Subscribe(ctx, in.DB, tables.Subscription{Queue: stock, Topic: "paid", Ordered: true}, 0)
	require.NoError(t, err)
	in.Go(func(ctx context.Context) error { return box.Forward(ctx, bus, outbox.ForwardConfig{}) })
	consumer := in.Consume(queue.Config{Queue: stock, Ordered: true, Limit: 10})

	payload := []byte(strings.Repeat("\xff\x00'\\?é", 2000)) // too long to be sent as hex
	require.NoError(t, box.Publish("paid", outbox.NewMessage(nil, outbox.At(time.Now().Add(time.Hour)))))
	for _, id := range lookalikes {
		require.NoError(t, box.Publish("paid", outbox.NewMessage(payload, outbox.ID(id), outbox.Key(id))))
	}
	require.NoError(t, consumer.Postpone(ctx, tables.Postponement{Attempts: "[]"}, in.Next(consumer, len(lookalikes))...))
	for _, d := range in.Next(consumer, len(lookalikes)) {
		require.NoError(t, dead.Add(queue.With(ctx, d), poison.Failure{Handler: "stock", Topic: "paid", Message: d.Message, Error: "no stock"}))
	}
	for _, id := range lookalikes {
		entries, err := dead.List(ctx, poison.Filter{MessageID: id, Key: id, Error: "stock"})
		require.NoError(t, err)
		require.Len(t, entries, 1)
		require.NoError(t, dead.Replay(ctx, entries[0].ID))
		d := in.Next(consumer, 1)[0]
		require.Equal(t, id, d.Message.UUID)
		require.Equal(t, payload, []byte(d.Message.Payload))
		d.Ack()
	}
	require.NoError(t, box.PrepareAndRun(ctx, "paid", outbox.NewMessage(nil), func(context.Context, outbox.Prepared) (outbox.Decision, error) {
		return outbox.Commit, nil
	}))
	in.Next(consumer, 1)[0].Ack()
	in.Stored().Queued().Await(1) // the one for an hour from now
}
