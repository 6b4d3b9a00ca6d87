package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
)

const s, m = time.Second, time.Minute

// shelf is a user's own Deferrer.
type shelf struct {
	attempts []poison.Attempt
	pauses   []time.Duration
	err      error
}

func (sh *shelf) Defer(_ context.Context, _ *message.Message, after time.Duration, attempts []poison.Attempt) error {
	sh.attempts, sh.pauses = attempts, append(sh.pauses, after)
	return sh.err
}

func (sh *shelf) Attempts(*message.Message) []poison.Attempt { return sh.attempts }

func TestRetrySchedule(t *testing.T) {
	classify := func(wrap func(error) error) middleware.RetryConfig { return middleware.RetryConfig{Classify: wrap} }
	type pauses = []time.Duration
	for name, c := range map[string]struct {
		cfg            middleware.RetryConfig
		err            error
		inPlace, later pauses
	}{
		"defaults":                {err: errBoom, inPlace: pauses{s, 2 * s}, later: pauses{5 * m, 5 * m, 5 * m}},
		"capped":                  {cfg: middleware.RetryConfig{Attempts: 7, Later: pauses{}}, err: errBoom, inPlace: pauses{s, 2 * s, 4 * s, 8 * s, 10 * s, 10 * s}},
		"tuned":                   {cfg: middleware.RetryConfig{Initial: m, Factor: 3, Max: 9 * m, Later: pauses{m, 7 * m}}, err: errBoom, inPlace: pauses{m, 3 * m}, later: pauses{m, 7 * m}},
		"permanent, wrapped":      {err: fmt.Errorf("deduct: %w", middleware.Permanent(errBoom))},
		"later":                   {err: middleware.Later(errBoom), later: pauses{5 * m, 5 * m, 5 * m}},
		"a short wait in place":   {err: middleware.RetryAfter(errBoom, 7*s), inPlace: pauses{7 * s, 7 * s}, later: pauses{7 * s, 7 * s, 7 * s}},
		"a long wait is deferred": {err: middleware.RetryAfter(errBoom, m), later: pauses{m, m, m, m, m}},
		"classified":              {cfg: classify(middleware.Permanent), err: errBoom},
		"the handler's word wins": {cfg: classify(middleware.Outage), err: middleware.Permanent(errBoom)},
		"nil changes nothing":     {cfg: classify(func(error) error { return nil }), err: errBoom, inPlace: pauses{s, 2 * s}, later: pauses{5 * m, 5 * m, 5 * m}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var deferrer shelf
				var told, slept pauses
				c.cfg.Deferrer = &deferrer
				c.cfg.OnRetry = func(_ *message.Message, _ poison.Attempt, pause time.Duration) { told = append(told, pause) }
				runs, last := 0, time.Now()
				handle := chain(func(msg *message.Message) error {
					runs++
					assert.Equal(t, runs, middleware.Attempt(msg.Context()))
					if d := time.Since(last); d > 0 {
						slept, last = append(slept, d), time.Now()
					}
					return c.err
				}, must(middleware.Retry(c.cfg)))

				for range c.later {
					require.NoError(t, handle(newMessage(t.Context(), "1")), "a deferred message is acked")
				}
				require.ErrorIs(t, handle(newMessage(t.Context(), "1")), errBoom)

				assert.Equal(t, 1+len(c.inPlace)+len(c.later), runs)
				assert.Equal(t, c.later, deferrer.pauses)
				assert.Equal(t, append(slept, c.later...), told)
				require.Len(t, slept, len(c.inPlace))
				for i, full := range c.inPlace {
					assert.LessOrEqual(t, slept[i], full)
					assert.GreaterOrEqual(t, slept[i], full*4/5)
				}
			})
		})
	}
}

func TestRetryJitterSpreads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		least, most := time.Hour, time.Duration(0)
		handle := chain(failWith(errBoom), must(middleware.Retry(middleware.RetryConfig{
			Attempts: 500, Max: s,
			OnRetry: func(_ *message.Message, _ poison.Attempt, d time.Duration) { least, most = min(least, d), max(most, d) },
		})))
		require.ErrorIs(t, handle(newMessage(t.Context(), "1")), errBoom)
		assert.InDelta(t, 0.81, least.Seconds(), 0.01)
		assert.InDelta(t, 0.99, most.Seconds(), 0.01)
	})
}

// Promise: Only the message's own failures count.
func TestRetryChargesOnlyOwnFailures(t *testing.T) {
	for name, c := range map[string]struct {
		err               error
		failures, charged int
	}{
		"an outage":               {middleware.Outage(errBoom), 100, 0},
		"a few deadlocks":         {fault.Blip.Mark(errBoom), 5, 0},
		"deadlocks without end":   {fault.Blip.Mark(errBoom), 12, 2},
		"the handler's own error": {errBoom, 2, 2},
		"its own cancellation":    {context.Canceled, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				retry, charged := quickRetry(t, middleware.RetryConfig{})
				runs := 0
				require.NoError(t, chain(func(*message.Message) error {
					if runs++; runs <= c.failures {
						return c.err
					}
					return nil
				}, retry)(newMessage(t.Context(), "1")))
				assert.Equal(t, c.failures+1, runs)
				assert.Len(t, charged.all(), c.charged)
			})
		})
	}
}

func TestStopPoisonsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		attempts int
		fn       message.NoPublishHandlerFunc
	}{
		"in the last attempt": {1, func(msg *message.Message) error { <-msg.Context().Done(); return middleware.Permanent(errBoom) }},
		"in a pause":          {2, failWith(middleware.RetryAfter(errBoom, time.Hour))},
		"in an outage":        {1, failWith(middleware.Outage(errBoom))},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithCancel(t.Context())
				time.AfterFunc(m, stop)
				sink, dead := notePoison(t)
				retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: c.attempts})
				require.ErrorIs(t, chain(c.fn, sink, retry)(newMessage(ctx, "1")), context.Canceled)
				assert.Empty(t, dead.all())
			})
		})
	}
}

func TestRetryKeepsAMessageThatCannotBeDeferred(t *testing.T) {
	errAway := errors.New("away")
	sink, dead := notePoison(t)
	retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 1, Deferrer: &shelf{err: errAway}})
	require.ErrorIs(t, chain(failWith(errBoom), sink, retry)(newMessage(t.Context(), "1")), errAway)
	assert.Empty(t, dead.all())
}

func TestEachAttemptStartsFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retry, charged := quickRetry(t, middleware.RetryConfig{})
		require.NoError(t, chain(func(msg *message.Message) error {
			ctx := msg.Context()
			assert.NoError(t, ctx.Err())
			assert.Equal(t, "payload of 1", string(msg.Payload))
			assert.Empty(t, msg.Metadata)
			if middleware.Attempt(ctx) == 3 {
				return nil
			}
			msg.Payload, msg.Metadata["seen"] = nil, "yes"
			<-ctx.Done()
			return ctx.Err()
		}, retry, middleware.Timeout(m))(newMessage(t.Context(), "1")))
		assert.Len(t, charged.all(), 2, "a timeout is the message's own failure")
	})
}

func TestATimeoutOfZeroSetsNoLimit(t *testing.T) {
	for d, want := range map[time.Duration]bool{0: false, -s: false, m: true} {
		require.NoError(t, chain(func(msg *message.Message) error {
			_, limited := msg.Context().Deadline()
			assert.Equal(t, want, limited, d)
			return nil
		}, middleware.Timeout(d))(newMessage(t.Context(), "1")))
	}
}

func TestRetryOnAStockRouter(t *testing.T) {
	t.Parallel()
	pubSub, attempts := newPubSub(t), make(chan int, 3)
	retry, _ := quickRetry(t, middleware.RetryConfig{})
	serve(t, pubSub, func(msg *message.Message) error {
		n := middleware.Attempt(msg.Context())
		if attempts <- n; n < 3 {
			panic("not yet")
		}
		return nil
	}, retry)
	publish(t, pubSub, "1")
	for want := 1; want <= 3; want++ {
		assert.Equal(t, want, testenv.Receive(t, attempts))
	}
}

func TestRetryRefusesBadConfig(t *testing.T) {
	for _, cfg := range []middleware.RetryConfig{
		{Attempts: -1}, {Initial: -1}, {Max: -1}, {Factor: 0.5}, {Factor: math.NaN()},
		{Later: []time.Duration{m}}, {Later: []time.Duration{-1}, Deferrer: new(shelf)},
	} {
		_, err := middleware.Retry(cfg)
		assert.ErrorContains(t, err, "retry: ", "%+v", cfg)
	}
}

func TestWrappersKeepNil(t *testing.T) {
	assert.NoError(t, errors.Join(middleware.Permanent(nil), middleware.Outage(nil), middleware.Later(nil), middleware.RetryAfter(nil, s)))
}
