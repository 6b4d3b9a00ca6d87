package admin_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// BenchmarkMillion times the reads and the console's pages over a million messages of history, sent at ten a second, each
// with its record in the inbox and a saga instance. Then it does so with a million more waiting in the outbox, half of them scheduled.
func BenchmarkMillion(b *testing.B) {
	for _, driver := range testenv.Drivers() {
		b.Run(driver, func(b *testing.B) {
			ctx := b.Context()
			st := must(store.New(ctx, testenv.NewDatabase(b, driver).Open(b), store.Config{Driver: driver}))(b)
			a, db := must(admin.New(ctx, st, admin.Config{Service: "shop"}))(b), instance.Of(st)
			must(queue.Subscribe(ctx, db, tables.Subscription{
				Queue: tables.HandlerQueue("shop", "books"), Service: "shop", Handler: "books", Topic: "paid", Recorded: true, Transport: "sql",
			}, 0))(b)
			const million, step = 1_000_000, 100 * time.Millisecond
			stored := teststore.Of(b, st)
			crowd := teststore.Crowd{First: million, Size: million, Start: time.Now().Add(-2 * million * step), Step: step, Payload: make([]byte, 256), Linked: true}
			stored.SendCrowd("shop", "paid", crowd)
			stored.RecordCrowd("shop", "books", "paid", crowd)
			stored.SagaCrowd("shop", "checkout", 0, crowd)
			for _, set := range []teststore.Set{stored.Sent(), stored.Recorded(), stored.Sagas()} {
				set.Analyze()
			}
			fillLists(b, st, a)
			b.Run("history", func(b *testing.B) {
				reads(b, a)
				// What a chart costs if the whole million falls within its span.
				measure(b, "throughput-all", func(ctx context.Context) ([]admin.Interval, error) { return a.Throughput(ctx, time.Hour, 60) })
				measure(b, "reconcile", func(ctx context.Context) ([]admin.Gap, error) { return a.Reconcile(ctx, admin.Window{}) })
			})

			stored.QueueCrowd("shop", "paid", crowd)
			stored.Queued().Analyze()
			unsent := must(a.Status(ctx))(b).Outbox
			require.EqualValues(b, 500_000+listed, unsent.Scheduled+unsent.Unread)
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
	measure(b, "search", func(ctx context.Context) (admin.Page[admin.Summary], error) { return a.Search(ctx, "k42", "", 0) })
	measure(b, "throughput", func(ctx context.Context) ([]admin.Interval, error) { return a.Throughput(ctx, time.Minute, 60) })
	pages(b, a)
}

// pages gives each request a new console, which has no chart in memory.
func pages(b *testing.B, a *admin.Admin) {
	for _, page := range []struct{ name, address, want string }{
		{"overview", "?span=1h", "1,000 poison messages"},
		{"poison", "poison", "no exchange rate"},
		{"entries", "entries", "no exchange rate"},
		{"entry", "entry?entry=1", "no exchange rate"},
		{"confirm", "confirm?do=replay&all=1", "Replay 1,000 messages?"},
		{"message", "message?id=m1500000", "m1500001"},
		{"search", "search?q=k42", "m1990042"},
		{"map", "map", "paid"},
		{"journey", "follow?q=c1999999", "m1999999"},
		{"scheduled", "scheduled", "timer-0"},
		{"scheduled-no-match", "scheduled?topic=none", "No match"},
		{"scheduled-by-id", "scheduled?id=timer-7", "timer-7"},
		{"waiting", "waiting", "Next page"},
		{"waiting-no-match", "waiting?troubled=1", "No match"},
		{"prepared", "prepared", "charge-0"},
		{"sagas", "sagas", "s1999999"},
		{"saga", "saga?saga=checkout&id=s1500000", "s1500000"},
		{"audit", "audit", "books"},
	} {
		b.Run("page-"+page.name, func(b *testing.B) {
			for b.Loop() {
				web := must(console.New(a, console.Config{Operator: func(*http.Request) string { return "bench" }}))(b)
				answer := httptest.NewRecorder()
				web.ServeHTTP(answer, httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/"+page.address, nil))
				require.Equal(b, http.StatusOK, answer.Code)
				require.Contains(b, answer.Body.String(), page.want)
			}
		})
	}
}

// listed is enough to fill the longest page.
const listed = 200

// fillLists adds a thousand poison entries, and what the other pages list.
func fillLists(b *testing.B, st *store.Store, a *admin.Admin) {
	ctx, dead := b.Context(), must(poison.New(st, "shop"))(b)
	for n := range 1000 {
		require.NoError(b, dead.Add(ctx, poison.Failure{
			Handler: "books", Topic: "paid", Message: message.NewMessage(fmt.Sprint("dead-", n), []byte("{}")), Error: fmt.Sprintf("book %d: no exchange rate", n),
		}))
	}
	out := must(outbox.New(ctx, st, outbox.Config{Service: "shop"}))(b)
	for n := range listed {
		require.NoError(b, out.Publish("paid", outbox.NewMessage([]byte("{}"), outbox.ID(fmt.Sprint("timer-", n)), outbox.After(time.Hour))))
		must(out.Prepare(ctx, "paid", outbox.NewMessage([]byte("{}"), outbox.ID(fmt.Sprint("charge-", n)))))(b)
	}
	for range listed / 2 {
		require.NoError(b, a.Pause(ctx, "books"))
		require.NoError(b, a.Resume(ctx, "books"))
	}
}

func measure[T any](b *testing.B, name string, read func(context.Context) (T, error)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			must(read(b.Context()))(b)
		}
	})
}
