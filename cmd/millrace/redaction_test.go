package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

// Tests look for cardStart, so that they also find a number which was cut short before it was masked.
const (
	cardStart  = "4000056655"
	card       = cardStart + "665556"
	maskedCard = "[card ****5556]"
	// The gateway also quotes these, and only the order number may be shown. It passes the Luhn check.
	password, bearerToken, orderNumber = "hunter2", "sk_9f8e7d", "4000123412341234"
)

// configure adds lines to the bank's config.
func (b *bank) configure(lines string) {
	yaml, err := os.ReadFile(b.config)
	require.NoError(b.T, err)
	b.config = filepath.Join(b.TempDir(), "millrace.yaml")
	require.NoError(b.T, os.WriteFile(b.config, append(yaml, lines...), 0o600))
	b.Config, err = router.LoadConfig(b.config)
	require.NoError(b.T, err)
}

// echoed is a gateway's error. The second number lies across the place where a log line and a span are cut, and the third where a stored error is.
func echoed() error {
	text := fmt.Sprintf("%-488s%s", "card "+card+" was declined for order "+orderNumber+" by https://shop:"+password+"@pay.example, Bearer "+bearerToken, card)
	return fmt.Errorf("%-2036s%s", text, card)
}

// failEverywhere makes the gateway's error come back from every kind of function that an application registers.
func (b *bank) failEverywhere(r *router.Router) {
	b.topic.Handle(r, "charge", func(context.Context, *sql.Tx, int) error { return echoed() },
		b.topic.Compensate(func(context.Context, *sql.Tx, int, poison.Entry) error { return echoed() }))
	b.topic.HandleExternal(r, "panics", func(context.Context, int) error { panic(echoed()) })
	b.topic.HandleExternal(r, "waits", func(context.Context, int) error { return middleware.Outage(echoed()) })
	b.topic.HandleExternal(r, "classified", func(context.Context, int) error { return errors.New("declined") },
		router.Classify(func(error) error { return echoed() }))
	b.topic.Handle(r, "recovers", func(ctx context.Context, _ *sql.Tx, _ int) error {
		if middleware.Attempt(ctx) == 1 {
			return echoed()
		}
		return nil
	})
	b.topic.Check(r, func(context.Context, outbox.Prepared, int) (outbox.Decision, error) { return outbox.Unknown, echoed() })
	b.topic.Schedule(r, "fees", "0 0 29 2 *", func(time.Time) int { panic(echoed()) })

	name := func(prefix string) router.Topic[int] { return router.NewTopic[int](testenv.Name(b.T, prefix)) }
	pay, checkout := saga.NewAction("pay", name("pay"), name("refund")), saga.New[int](r, "checkout")
	saga.Start(checkout, b.topic, func(int) string { return "A" }, func(context.Context, *saga.Instance[int], int) error { return nil })
	saga.Step(checkout, pay, time.Hour, func(amount int) int { return amount })
	pay.Handle(r, func(context.Context, *sql.Tx, *int) error { return saga.Refuse(echoed().Error()) }, func(context.Context, *sql.Tx, int) error { return nil })
}

// awaitEveryFailure publishes one payment, and returns when each function has failed on it.
func (b *bank) awaitEveryFailure(r *router.Router, db testenv.Database) {
	ctx, a := b.Context(), r.Admin()
	b.pay(1, 1)
	_, err := b.topic.Prepare(ctx, r, 2)
	require.NoError(b.T, err)
	testenv.Eventually(b.T, "a heartbeat that names the schedule", func() bool { return strings.Contains(b.run(0, "instances"), "fees") })
	b.run(0, "cron fire fees --yes")
	testenv.Eventually(b.T, "every failure", func() bool {
		status, err := a.Status(ctx)
		require.NoError(b.T, err)
		compensated, err := a.Poison(ctx, admin.Selection{Filter: poison.Filter{Error: "compensation failed"}})
		require.NoError(b.T, err)
		instance, _ := a.Saga(ctx, "checkout", "A")
		var poisoned, backlog, breakers int64
		for _, h := range status.Handlers {
			if poisoned, backlog = poisoned+h.Poison, backlog+h.Backlog+h.Retries; h.Breaker != nil {
				breakers++
			}
		}
		return poisoned == 3 && backlog == 1 && breakers == 1 && status.Outbox.Unresolved == 1 && status.Cron[0].Error != "" &&
			instance.Status == admin.SagaUndone && len(compensated) == 1 && slices.Contains(db.TablesWith(b.T, "declined"), b.Stored().Recorded().Table())
	})
}

// screens returns what an operator sees of the failures, by command or by page of the console.
func (b *bank) screens() map[string]string {
	seen := map[string]string{"poison export": b.run(0, "poison export")}
	for _, command := range []string{
		"status", "poison list", "poison show 1", "poison show 2", "poison show 3", "poison show 4", "trace PAY:1", "follow PAY:1",
		"prepared list", "cron list", "saga list", "saga show checkout A",
	} {
		seen[command], seen[command+" --json"] = b.run(0, command), b.run(0, command+" --json")
	}
	web, err := console.New(b.Router().Admin(), console.Config{Token: rand.Text()})
	require.NoError(b.T, err)
	server := httptest.NewServer(web)
	defer server.Close()
	browse := testenv.SignIn(b.T, web.SignInLink(server.URL+"/", "ops"))
	for _, page := range []string{
		"", "entries", "entry?entry=1", "entry?entry=2", "entry?entry=3", "entry?entry=4", "message?id=PAY:1", "follow?q=PAY:1",
		"waiting?handler=waits", "prepared", "schedules", "sagas", "saga?saga=checkout&id=A", "confirm?do=discard&all=1",
	} {
		seen["/"+page] = browse(page)
	}
	return seen
}

const failFast = `
retry: {attempts: 2, initial: 1ms, later: []}
prepared: {first_check: 1ms, interval: 1ms, checks: 2}
handlers: {waits: {breaker: {failures: 2, probe: 1h}}}
alerts: {lag: 1s}
`

func assertMasked(t *testing.T, places map[string]string) {
	t.Helper()
	for place, text := range places {
		for _, secret := range []string{cardStart, password, bearerToken} {
			assert.NotContains(t, text, secret, "%s has a secret", place)
		}
		assert.Contains(t, text, maskedCard+" was declined for order "+orderNumber, "%s does not have the error at all", place)
	}
}

// Promise: Redaction.
func TestACardNumberInAnErrorIsKeptNowhere(t *testing.T) {
	t.Parallel()
	testenv.EachTransport(t, func(t *testing.T, kind string, db testenv.Database) {
		b := newBank(t, db, fmt.Sprintf("{kind: %s, url: %q}", kind, testenv.BrokerURL(t, kind)))
		b.configure(failFast)
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		require.NoError(t, err)
		defer log.Close()
		spans, alerts := tracetest.NewSpanRecorder(), make(chan admin.Alert, 100)
		r, err := router.New(t.Context(), b.Config, b.DB, router.WithLogger(slog.New(slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))),
			router.WithTransports(transports...), router.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
			router.WithAlertHook(func(_ context.Context, alert admin.Alert) error { alerts <- alert; return nil }))
		require.NoError(t, err)
		b.failEverywhere(r)
		stop := b.Start(r)
		b.awaitEveryFailure(r, db)
		var alerted, traced string
		for !strings.Contains(alerted, "handler charge") || !strings.Contains(alerted, "breaker") {
			alerted += testenv.Receive(t, alerts).String()
		}
		stop()

		logged, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		for _, span := range spans.Ended() {
			traced += fmt.Sprint(span.Status(), span.Attributes(), span.Events())
		}
		assertMasked(t, map[string]string{"the log": string(logged), "the traces": traced, "the alerts": alerted})
		assertMasked(t, b.screens())
		b.run(0, "poison discard --all --yes")
		for _, secret := range []string{cardStart, password, bearerToken} {
			assert.Empty(t, db.TablesWith(t, secret), "these tables have %s", secret)
		}
		masked := db.TablesWith(t, maskedCard)
		in := b.Stored()
		for _, set := range []teststore.Set{in.Queued(), in.Sent(), in.Recorded(), in.Poison(), in.PoisonParts(), in.Gates(), in.Schedules(), in.Sagas()} {
			assert.Contains(t, masked, set.Table(), "the table does not have the error at all")
		}
	})
}

// Promise: Redaction.
func TestErrorsFromBeforeTheHookAreMaskedWhereverTheyAreShown(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "sqlite")
	b := newBank(t, db, "{kind: sql}")
	b.configure(failFast)
	byDefault := b.config
	b.configure("redact: {errors: none, display: none}\n")
	r := b.Router()
	b.failEverywhere(r)
	stop := b.Start(r)
	b.awaitEveryFailure(r, db)
	stop()
	require.Contains(t, b.run(0, "poison list --error "+card), "PAY:1")

	b.config = byDefault
	b.configure("redact: {errors: none, display: cards}\n")
	for place, text := range b.screens() {
		assert.NotContains(t, text, card, "%s has the card number", place)
		assert.NotContains(t, text, password, "%s has the password", place)
		assert.Contains(t, text, maskedCard, "%s does not have the error at all", place)
	}
	require.Contains(t, b.run(0, "poison list --error "+card), "No match")
}

// Promise: Redaction.
func TestACorrectionOfAMaskedPayloadKeepsTheCard(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		b := newBank(t, db, "{kind: sql}")
		dead, payload := b.Router().Poison(), `{"pan":`+card+`,"currency":"JPY"}`
		require.NoError(t, dead.Add(t.Context(), poison.Failure{Topic: b.topic.Name(), Message: outbox.NewMessage([]byte(payload))}))

		shown, warning := b.typing("", 0, "poison", "show", "1", "--payload")
		assert.JSONEq(t, `{"pan":"`+maskedCard+`","currency":"JPY"}`, shown)
		assert.Contains(t, warning, "masked")
		assert.True(t, read[admin.Detail](b, 0, "poison show 1").Message.Masked)
		assert.NotContains(t, b.run(0, "poison export"), card)
		assert.Regexp(t, `ops +download`, b.run(0, "audit"))

		correct, edited := []string{"poison", "replay", "1", "--yes", "--payload", "-"}, strings.Replace(shown, "JPY", "EUR", 1)
		_, refusal := b.typing(strings.Replace(edited, "5556", "1111", 1), exitRefused, correct...)
		assert.Contains(t, refusal, "write the whole number")
		b.typing(edited, 0, correct...)
		assert.Equal(t, admin.Text(edited), *read[admin.Detail](b, 0, "poison show 1").Corrected)
		stored, err := dead.Get(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, strings.Replace(payload, "JPY", "EUR", 1), string(stored.Corrected))
		assert.Empty(t, db.TablesWith(t, maskedCard))
	})
}

func TestTheCLIMasksItsOwnErrors(t *testing.T) {
	b := sqliteBank(t)
	out := b.run(exitUsage, "status --config postgres://shop:"+password+"@db.example/shop") // a DSN in place of the file
	assert.Contains(t, out, "xxxxx@db.example/shop")
	assert.NotContains(t, out, password)
}

func TestHidePayloadsHidesTheStateOfSagasToo(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "sqlite")
	b := newBank(t, db, "{kind: sql}")
	r := b.Router()
	saga.Start(saga.New[string](r, "checkout"), b.topic, func(int) string { return "A" }, func(_ context.Context, s *saga.Instance[string], _ int) error {
		s.State = card
		return nil
	})
	b.Start(r)
	b.pay(1, 1)
	testenv.Eventually(t, "the instance", func() bool { return slices.Contains(db.TablesWith(t, card), b.Stored().Sagas().Table()) })

	page := testenv.SignIn(t, b.console(nil, "--hide-payloads"))("saga?saga=checkout&id=A")
	assert.Contains(t, page, "This console shows no payloads.")
	assert.NotContains(t, page, card)
}
