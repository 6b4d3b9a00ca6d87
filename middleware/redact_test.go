package middleware_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
)

const (
	leaky  = "order 4000123412341234: POST https://shop:hunter2@pay.example with Bearer sk_9f8e7d: 4000056655665556 was declined"
	masked = "order 4000123412341234: POST https://shop:xxxxx@pay.example with Bearer xxxxx: [card ****5556] was declined"
)

var errLeaky = errors.New(leaky)

// A stock router logs whatever error its chain returns.
func TestAMiddlewareAloneReturnsAMaskedError(t *testing.T) {
	retry, _ := quickRetry(t, middleware.RetryConfig{})
	dead, _ := notePoison(t)
	for name, m := range map[string]message.HandlerMiddleware{
		"Poison": dead, "Retry": retry, "Timeout": middleware.Timeout(time.Hour), "Recover": middleware.Recover,
		"Dedup":   newBooks(onSQLite(t), middleware.InboxConfig{}).dedup,
		"Confirm": must(middleware.Confirm(middleware.ConfirmConfig{Publisher: newPubSub(t)})),
	} {
		cause := errLeaky
		if name == "Poison" { // it returns only an outage
			cause = middleware.Outage(cause)
		}
		err := chain(failWith(cause), m)(newMessage(t.Context(), "1"))
		assert.EqualError(t, err, masked, name)
		assert.ErrorIs(t, err, errLeaky, name)
	}
}

// Promise: Redaction.
func TestAStockRouterKeepsNoSecretOfAnError(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		var log bytes.Buffer
		retry := must(middleware.Retry(middleware.RetryConfig{
			Initial: time.Millisecond, Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Classify: func(error) error { return errLeaky },
		}))
		pubSub, calls := newPubSub(t), 0
		stop := serve(t, pubSub, func(*message.Message) error {
			if calls++; calls == 1 {
				return middleware.Outage(errLeaky)
			}
			panic(errLeaky)
		}, poisonTo(t, must(poison.New(in.Store, service))), retry)
		publish(t, pubSub, "1")

		entry := onlyPoison(t, in)
		stop()
		assert.Equal(t, masked, entry.Error)
		assert.Len(t, entry.Attempts, 3)
		assert.Contains(t, log.String(), masked)
		for _, secret := range []string{"hunter2", "sk_9f8e7d", "4000056655665556"} {
			assert.Empty(t, in.TablesWith(t, secret))
		}
	})
}

func TestASinkOfTheUsersGetsMaskedErrorsAfterTheUsersHook(t *testing.T) {
	dead, failures := notePoison(t)
	hook := middleware.RedactErrors(func(text string) string { return strings.ReplaceAll(text, "shop", "someone") })
	require.NoError(t, chain(func(*message.Message) error { panic(errLeaky) }, dead, hook)(newMessage(t.Context(), "1")))
	want, got := fmt.Sprint("panic: ", strings.ReplaceAll(masked, "shop", "someone")), failures.all()[0]
	assert.Equal(t, []string{want, want}, []string{got.Error, got.Attempts[0].Error})
}

func TestTheErrorOfASinkIsMaskedInTheLog(t *testing.T) {
	var log bytes.Buffer
	answers := []error{errLeaky, nil}
	sink := sinkFunc(func(poison.Failure) (err error) { err, answers = answers[0], answers[1:]; return err })
	dead := must(middleware.Poison(middleware.PoisonConfig{Sink: sink, Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	require.NoError(t, chain(failWith(errBoom), dead)(newMessage(t.Context(), "1")))
	assert.Contains(t, log.String(), masked)
}

func TestTheStoreMasksAFailureThatIsAddedDirectly(t *testing.T) {
	in := onSQLite(t)
	f := poison.Failure{Handler: handler, Topic: topic, Message: newMessage(t.Context(), "1"), Error: leaky, Attempts: []poison.Attempt{{Error: leaky}}}
	require.NoError(t, must(poison.New(in.Store, service)).Add(t.Context(), f))
	entry := onlyPoison(t, in)
	assert.Equal(t, []string{masked, masked}, []string{entry.Error, entry.Attempts[0].Error})
}
