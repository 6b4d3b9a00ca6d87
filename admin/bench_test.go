package admin_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/store"
)

// BenchmarkMillion times the reads over a million messages of history, sent at ten a second, each with its
// record in the inbox. Then it does so with a million more waiting in the outbox, half of them scheduled.
func BenchmarkMillion(b *testing.B) {
	for _, driver := range testenv.Drivers() {
		b.Run(driver, func(b *testing.B) {
			ctx := b.Context()
			st := must(store.New(ctx, testenv.NewDatabase(b, driver).Open(b), store.Config{Driver: driver}))(b)
			a, db := must(admin.New(ctx, st, admin.Config{Service: "shop"}))(b), (*sqldb.DB)(st)
			must(queue.Subscribe(ctx, db, queue.Subscription{
				Queue: queue.Handler("shop", "books"), Service: "shop", Handler: "books", Topic: "paid", Recorded: true, Transport: "sql",
			}))(b)
			id := func(prefix, n string) string {
				return fmt.Sprintf(db.Pick("CONCAT('%s', %s)", "('%s' || %s)::bytea", "CAST('%s' || (%s) AS BLOB)"), prefix, n)
			}
			const at = "{now} - (2000000 - n) * 100000"
			fill(b, db, "millrace_history", "service, sent_at, id, created_at, topic, msg_id, msg_key, cause_id, metadata, payload",
				fmt.Sprintf("'shop', %[1]s, n, %[1]s, 'paid', %s, %s, %s, $1, $2", at, id("m", "n"), id("k", "n % 10000"), id("m", "n - 1")))
			fill(b, db, "millrace_inbox", "msg_id, service, handler, topic, outcome, handled_at", id("m", "n")+", 'shop', 'books', 'paid', 'handled', "+at)
			b.Run("history", func(b *testing.B) {
				reads(b, a)
				measure(b, "reconcile", func(ctx context.Context) ([]admin.Gap, error) { return a.Reconcile(ctx, admin.Window{}) })
			})

			const due = "{now} + n % 2 * 86400 * 1000000"
			fill(b, db, "millrace_queue", "queue, due_at, ready_at, created_at, size, topic, msg_id, metadata, payload",
				fmt.Sprintf("'outbox/shop', %[1]s, %[1]s, {now}, 256, 'paid', %s, $1, $2", due, id("w", "n")))
			require.EqualValues(b, 500_000, must(a.Status(ctx))(b).Outbox.Scheduled)
			b.Run("waiting", func(b *testing.B) { reads(b, a) })
		})
	}
}

func reads(b *testing.B, a *admin.Admin) {
	log := must(a.Trace(b.Context(), "m1500000"))(b)[0]
	require.Equal(b, admin.Consumed, log.State)
	require.Len(b, log.Caused, 1)
	measure(b, "status", a.Status)
	measure(b, "alert-check", a.AlertStatus)
	measure(b, "trace", func(ctx context.Context) ([]admin.Log, error) { return a.Trace(ctx, "m1500000") })
	measure(b, "search", func(ctx context.Context) ([]admin.Summary, error) { return a.Search(ctx, "k42") })
	measure(b, "throughput", func(ctx context.Context) ([]admin.Interval, error) { return a.Throughput(ctx, time.Minute, 60) })
}

func measure[T any](b *testing.B, name string, read func(context.Context) (T, error)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			must(read(b.Context()))(b)
		}
	})
}

// fill inserts a row for each n from 1,000,000 to 1,999,999. In values, $1 is empty and $2 a payload.
func fill(b *testing.B, db *sqldb.DB, table, columns, values string) {
	ctx, digit := b.Context(), "(SELECT 0 AS d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL "+
		"SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	for first := 1_000_000; first < 2_000_000; first += 10_000 {
		require.NoError(b, db.Pool().Do(ctx, sqldb.Q(fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM "+
			"(SELECT CAST(%d + a.d * 1000 + b.d * 100 + c.d * 10 + e.d AS %s) AS n FROM %[6]s a, %[6]s b, %[6]s c, %[6]s e) numbers ORDER BY n",
			table, columns, values, first, db.Pick("SIGNED", "bigint", "INTEGER"), digit), []byte{}, make([]byte, 256))))
	}
	// What the server would soon do by itself.
	require.NoError(b, db.Pool().Do(ctx, sqldb.Q(db.Pick("ANALYZE TABLE "+table, "VACUUM ANALYZE "+table, "SELECT 1"))))
}
