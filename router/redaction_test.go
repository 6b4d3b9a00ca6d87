package router_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/redact"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

type cardError struct{ Number string }

func (e cardError) Error() string { return "declined " + e.Number + " of ada@example.com" }

var errCardDeclined = cardError{"4242424242424242"}

// onlyEntry reads the store itself, because an Admin would mask what it shows.
func onlyEntry(t *testing.T, r *router.Router) *poison.Detail {
	entries, err := r.Poison().List(t.Context(), poison.Filter{})
	require.NoError(t, err)
	require.Len(t, entries, 1)
	entry, err := r.Poison().Get(t.Context(), entries[0].ID)
	require.NoError(t, err)
	return entry
}

func TestACleanedErrorStillMatchesItsCause(t *testing.T) {
	t.Parallel()
	hideEmail := redact.Hooks{Errors: func(text string) string { return email.ReplaceAllString(text, "[email]") }}
	h := routertest.New(t, router.Config{Redact: router.RedactConfig{Errors: "cards"}}, router.WithRedaction(hideEmail))
	topic := router.NewTopic[int]("paid")
	topic.HandleExternal(h.Router, "charge", func(context.Context, int) error { return fmt.Errorf("charge: %w", errCardDeclined) },
		router.Classify(func(err error) error {
			if cause, ok := errors.AsType[cardError](err); ok && errors.Is(err, errCardDeclined) {
				return middleware.Permanent(cause)
			}
			return err
		}))
	routertest.Deliver(h, topic, 1)

	entry := onlyEntry(t, h.Router)
	assert.Equal(t, "declined [card ****4242] of [email]", entry.Error)
	require.Len(t, entry.Attempts, 1)
	assert.Equal(t, entry.Error, entry.Attempts[0].Error)
}

func TestEachValueOfRedactErrors(t *testing.T) {
	t.Parallel()
	const leaky, masked = "4242424242424242 at https://shop:hunter2@pay.example", "[card ****4242] at https://shop:xxxxx@pay.example"
	for value, want := range map[string]string{"": masked, "cards": masked, "none": leaky} {
		h, topic := routertest.New(t, router.Config{Redact: router.RedactConfig{Errors: value}}), router.NewTopic[int]("paid")
		topic.HandleExternal(h.Router, "charge", func(context.Context, int) error { return middleware.Permanent(errors.New(leaky)) })
		routertest.Deliver(h, topic, 1)
		entry := onlyEntry(t, h.Router)
		assert.Equal(t, []string{want, want}, []string{entry.Error, entry.Attempts[0].Error}, value)
	}
}

// Promise: Redaction.
func TestAHookThatPanicsLosesNothingAndLeaksNothing(t *testing.T) {
	for name, hook := range map[string]func(string) string{
		"panic":  func(text string) string { panic(text) },
		"Goexit": func(text string) string { runtime.Goexit(); return text },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := routertest.New(t, router.Config{}, router.WithRedaction(redact.Hooks{Errors: hook}))
			topic := router.NewTopic[int]("paid")
			var fixed atomic.Bool
			var sum atomic.Int64
			topic.HandleExternal(h.Router, "charge", func(_ context.Context, amount int) error {
				if amount == 1 && !fixed.Load() {
					return middleware.Permanent(errCardDeclined)
				}
				sum.Add(int64(amount))
				return nil
			})
			routertest.Deliver(h, topic, 1)
			routertest.Deliver(h, topic, 2)

			entry := onlyEntry(t, h.Router)
			assert.Equal(t, []string{mask.Failed, mask.Failed}, []string{entry.Error, entry.Attempts[0].Error})
			fixed.Store(true)
			_, err := h.Router.Admin().Replay(t.Context(), admin.Selection{All: true}, admin.Bulk{})
			require.NoError(t, err)
			h.RunUntilIdle()
			assert.EqualValues(t, 3, sum.Load())
		})
	}
}

func TestAReplacedChainIsRedactedToo(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	topic := router.NewTopic[int]("paid")
	panics := func(message.HandlerFunc) message.HandlerFunc {
		return func(*message.Message) ([]*message.Message, error) { panic(errCardDeclined) }
	}
	topic.HandleExternal(h.Router, "charge", func(context.Context, int) error { return nil },
		router.ReplaceChain(func(c router.Chain) []message.HandlerMiddleware {
			return []message.HandlerMiddleware{c.Poison, panics, c.Dedup}
		}))
	routertest.Deliver(h, topic, 1)

	attempt := onlyEntry(t, h.Router).Attempts[0]
	assert.Contains(t, attempt.Error, "panic: declined [card ****4242]")
	assert.NotEmpty(t, attempt.Stack)
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestWatermillsLogIsRedacted(t *testing.T) {
	s, lines := onSQLite(t), make(logLines, 100)
	publisher, err := newRedactingRouter(t.Context(), s.Config, s.DB)
	require.NoError(t, err)
	defer publisher.Close()
	logged := s.Router(router.WithLogger(slog.New(slog.NewJSONHandler(lines, nil))), router.WithRedaction(redact.Hooks{Errors: hide}))
	fails := func(message.HandlerFunc) message.HandlerFunc {
		return func(*message.Message) ([]*message.Message, error) { return nil, errCardDeclined }
	}
	s.Topic.HandleExternal(logged, "charge", func(context.Context, event) error { return nil },
		router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return []message.HandlerMiddleware{fails} }))
	s.Start(logged)
	_, err = s.Topic.Send(t.Context(), publisher, event{N: 1})
	require.NoError(t, err)

	line := ""
	for !strings.Contains(line, "Handler returned error") {
		line = testenv.Receive(t, lines)
	}
	assert.Contains(t, line, `"error":"declined [card ****4242] of [email]"`)
}
