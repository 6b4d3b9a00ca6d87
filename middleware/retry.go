package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/intake"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/poison"
)

// A Deferrer keeps a message out of the way until its next attempt. [Queue] is one.
type Deferrer interface {
	// Defer stores the message durably with its failed attempts, and has it delivered again after the pause.
	Defer(ctx context.Context, msg *message.Message, after time.Duration, attempts []poison.Attempt) error
	// Attempts returns what Defer stored with a message that has come again.
	Attempts(msg *message.Message) []poison.Attempt
}

// RetryConfig describes [Retry]. The zero value works.
type RetryConfig struct {
	// Attempts run in place. Default 3.
	Attempts int
	// Initial is the first pause between them, Factor multiplies each further one, and Max caps it.
	// Jitter takes up to a fifth off. Defaults 1s, 2, and 10s or Initial if that is longer.
	Initial time.Duration
	Factor  float64
	Max     time.Duration
	// Later adds one attempt after each pause, with the message in the Deferrer meanwhile.
	// Nil means 5m, 5m, 5m if there is a Deferrer; empty means none.
	Later    []time.Duration
	Deferrer Deferrer
	// Classify, if set, sees each failure that is not already permanent or an outage.
	// It may wrap it in [Permanent], [RetryAfter], [Later] or [Outage].
	Classify func(error) error
	// OnRetry, if set, is told of each failed attempt that another will follow.
	OnRetry func(msg *message.Message, failed poison.Attempt, pause time.Duration)
	// Logger hears of outages. Default [slog.Default].
	Logger *slog.Logger
}

type retrier struct {
	RetryConfig
	warn rate.Sometimes
}

// Retry tries a failed message again: first in place, then later from the Deferrer. When no attempt
// is left it returns the last error, with the history for [Poison].
//
// Only the message's own failures count. An outage is waited out, and a stop returns the message.
func Retry(cfg RetryConfig) (message.HandlerMiddleware, error) {
	cfg.Attempts, cfg.Initial, cfg.Factor = cmp.Or(cfg.Attempts, 3), cmp.Or(cfg.Initial, time.Second), cmp.Or(cfg.Factor, 2)
	cfg.Max, cfg.Logger = cmp.Or(cfg.Max, max(cfg.Initial, 10*time.Second)), cmp.Or(cfg.Logger, slog.Default())
	if cfg.Later = slices.Clone(cfg.Later); cfg.Later == nil && cfg.Deferrer != nil {
		cfg.Later = slices.Repeat([]time.Duration{5 * time.Minute}, 3)
	}
	switch {
	case cfg.Attempts < 0 || slices.Min(append([]time.Duration{cfg.Initial, cfg.Max}, cfg.Later...)) < 0 || !(cfg.Factor >= 1):
		return nil, errors.New("retry: Attempts and pauses must not be negative, and Factor must be 1 or more")
	case len(cfg.Later) > 0 && cfg.Deferrer == nil:
		return nil, errors.New("retry: Later needs a Deferrer: pass a middleware.Queue")
	}
	r := &retrier{RetryConfig: cfg, warn: rate.Sometimes{Interval: 30 * time.Second}}
	return func(next message.HandlerFunc) message.HandlerFunc {
		next = Recover(next)
		return func(msg *message.Message) ([]*message.Message, error) { return r.handle(next, msg) }
	}, nil
}

func (r *retrier) handle(next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	patience, cancel := intake.Patience(ctx)
	defer cancel()
	var past history
	if r.Deferrer != nil {
		past = r.Deferrer.Attempts(msg)
	}
	for {
		var out []*message.Message
		err := fault.Outlast(patience, func() (err error) {
			out, err = r.attempt(past.in(ctx), next, msg)
			return err
		}, r.waiting)
		switch kind := fault.Of(err); {
		case err == nil:
			return out, nil
		case ctx.Err() != nil || kind == fault.Outage || kind == fault.Blip && patience.Err() != nil:
			return nil, interrupted(err)
		}

		failed := past.next(err, r.left(past, err))
		if past = append(past, failed); failed.Left == 0 {
			return nil, exhausted{err, past}
		}
		pause, inPlace := r.pause(failed, err)
		if r.OnRetry != nil {
			r.OnRetry(msg, failed, pause)
		}
		if !inPlace {
			return nil, Outage(r.Deferrer.Defer(ctx, msg, pause, past))
		}
		if intake.Rest(patience, pause) != nil {
			return nil, interrupted(err)
		}
	}
}

func (r *retrier) attempt(ctx context.Context, next message.HandlerFunc, msg *message.Message) (out []*message.Message, err error) {
	switch gate := intake.Run(ctx, func() { out, err = undoing(ctx, next, msg) }); {
	case errors.Is(gate, queue.ErrCrashed):
		return nil, Permanent(gate)
	case gate != nil:
		return nil, Outage(gate)
	case err == nil:
		return out, nil
	}
	if r.Classify != nil && fault.Of(err) == fault.Own {
		err = cmp.Or(fault.Recover(func() error { return r.Classify(err) }), err)
	}
	return nil, err
}

// left says how many attempts remain after the one that failed with err.
func (r *retrier) left(past history, err error) int {
	left := r.Attempts + len(r.Later)
	if len(past) > 0 {
		left = min(left, past[len(past)-1].Left)
	}
	if _, skip := errors.AsType[later](err); skip {
		left = min(left, len(r.Later)+1)
	}
	if fault.Of(err) == fault.Permanent {
		return 0
	}
	return max(0, left-1)
}

func (r *retrier) pause(failed poison.Attempt, err error) (d time.Duration, inPlace bool) {
	if inPlace = failed.Left > len(r.Later); inPlace {
		full := min(float64(r.Initial)*math.Pow(r.Factor, float64(failed.Number-1)), float64(r.Max))
		d = time.Duration(full * (1 - rand.Float64()/5))
	} else {
		d = r.Later[len(r.Later)-failed.Left]
	}
	if asked, ok := errors.AsType[retryAfter](err); ok {
		return asked.pause, inPlace && (asked.pause <= r.Max || r.Deferrer == nil)
	}
	return d, inPlace
}

func (r *retrier) waiting(err error) {
	r.warn.Do(func() { r.Logger.Warn("messages wait for an outage to pass", "error", err) })
}

// interrupted gives a message back at no cost. Watermill does not log a cancellation.
func interrupted(err error) error { return Outage(fmt.Errorf("%w after: %w", context.Canceled, err)) }
