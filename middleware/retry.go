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

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/mask"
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
	// Attempts is how many come close together, counting the first. Default 3.
	Attempts int
	// Initial is the first pause between them, Factor multiplies each further one, and Max caps it.
	// Jitter takes up to a fifth off. Defaults 1s, 2, and 10s or Initial if that is longer.
	Initial time.Duration
	Factor  float64
	Max     time.Duration
	// Later adds one attempt after each pause, with the message in the Deferrer meanwhile.
	// Nil means 5m, 5m, 5m if there is a Deferrer; empty means none.
	Later []time.Duration
	// Deferrer keeps a message between attempts. Default: none, so pauses are spent in memory and there are no later attempts.
	Deferrer Deferrer
	// Classify, if set, sees each failure that is not already permanent or an outage.
	// It may wrap it in [Permanent], [RetryAfter], [Later], [NotNow] or [Outage].
	Classify func(error) error
	// OnRetry, if set, is told of each failed attempt that another will follow.
	OnRetry func(msg *message.Message, failed poison.Attempt, pause time.Duration)
	// Logger hears of outages. Default [slog.Default].
	Logger *slog.Logger
}

type retrier struct {
	RetryConfig
	handler    *queue.Handler // behind the Deferrer, if that is a Queue
	warn, info rate.Sometimes
}

// Retry tries a failed message again: first after short pauses, then after the Later ones. When no attempt
// is left it returns the last error, with the failed attempts for [Poison].
//
// If the Deferrer is the handler's [Queue], the message spends every pause there, and holds up no other.
// Otherwise it spends the short pauses and outages in memory.
//
// Only the message's own failures count. An outage is waited out, and a stop returns the message.
// Without a Queue, a stop or a crash forgets the attempts, and a message that kills its process is not found.
func Retry(cfg RetryConfig) (message.HandlerMiddleware, error) {
	cfg.Attempts, cfg.Initial, cfg.Factor = cmp.Or(cfg.Attempts, queue.DefaultRetryAttempts), cmp.Or(cfg.Initial, queue.DefaultRetryInitial), cmp.Or(cfg.Factor, queue.DefaultRetryFactor)
	cfg.Max, cfg.Logger = cmp.Or(cfg.Max, max(cfg.Initial, queue.DefaultRetryMax)), mask.Logger(cfg.Logger)
	if cfg.Later = slices.Clone(cfg.Later); cfg.Later == nil && cfg.Deferrer != nil {
		cfg.Later = queue.DefaultRetryLater()
	}
	switch {
	case cfg.Attempts < 0 || slices.Min(append([]time.Duration{cfg.Initial, cfg.Max}, cfg.Later...)) < 0 || !(cfg.Factor >= 1):
		return nil, errors.New("retry: Attempts and pauses must not be negative, and Factor must be 1 or more")
	case len(cfg.Later) > 0 && cfg.Deferrer == nil:
		return nil, errors.New("retry: Later needs a Deferrer: pass a middleware.Queue")
	}
	own, _ := cfg.Deferrer.(*Queue)
	r := &retrier{RetryConfig: cfg, handler: queue.HandlerOf(own), warn: rate.Sometimes{Interval: 30 * time.Second}, info: rate.Sometimes{Interval: 30 * time.Second}}
	return func(next message.HandlerFunc) message.HandlerFunc {
		next = recoverPanic(next)
		return func(msg *message.Message) ([]*message.Message, error) { return r.handle(next, msg) }
	}, nil
}

func (r *retrier) handle(next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	run, queued := queue.From(ctx), r.queued(ctx)
	var past failures
	if r.Deferrer != nil {
		past = r.Deferrer.Attempts(msg)
	}
	if n := len(past); queued != nil && n > 0 && past[n-1].Left == 0 { // it has been waiting for its poison sink
		return nil, exhausted{queue.StoredError(past[n-1].Error), past, true}
	}
	out, first := r.attempt(past.in(ctx), next, msg)
	if first == nil { // most messages end here, and need nothing of what follows
		if queued != nil && ctx.Err() == nil {
			run.TellBreaker(ctx, nil)
		}
		return out, nil
	}
	try := func() (err error) {
		if err, first = first, nil; err == nil {
			out, err = r.attempt(past.in(ctx), next, msg)
		}
		return err
	}
	patience, cancel := run.WaitContext(ctx)
	defer cancel()
	for {
		var err error
		if queued == nil {
			err = fault.Outlast(patience, try, r.waiting)
		} else if err = fault.OutlastBlips(patience, try); ctx.Err() == nil {
			run.TellBreaker(ctx, err)
		}
		if kind := fault.Of(err); err != nil && run.IsProbe() && (kind == fault.Own || kind == fault.Blip) { // it was expected to fail
			err = Outage(err)
		}
		switch kind := fault.Of(err); {
		case err == nil:
			return out, nil
		case kind == fault.Outage && queued != nil && patience.Err() == nil:
			r.waiting(err)
			if queued.WaitOut(patience, err, r.backoff(queued.LastWait.Number+1)) == nil {
				return nil, nil
			}
			return nil, interrupted(err)
		case ctx.Err() != nil || kind == fault.Outage || kind == fault.Blip && patience.Err() != nil:
			return nil, interrupted(err)
		}

		failed := past.next(err, r.left(past, err))
		failed.At = run.Clock()
		if past = append(past, failed); failed.Left == 0 {
			return nil, exhausted{err, past, queued != nil}
		}
		pause, short := r.pause(failed, err)
		pause = envelope.PauseWithin(msg.Metadata, run.Clock, pause)
		if r.OnRetry != nil {
			r.OnRetry(msg, failed, pause)
		}
		if !short || queued != nil {
			// If Defer succeeds the error is nil, and the message is acked: its next attempt is in the queue.
			return nil, Outage(r.Deferrer.Defer(ctx, msg, pause, past))
		}
		if run.Rest(patience, pause) != nil {
			return nil, interrupted(err)
		}
	}
}

// queued returns the message's delivery if all its pauses can be spent in its SQL queue, and otherwise nil.
// Inside Dedup they cannot: returning nil there would record the message as handled.
func (r *retrier) queued(ctx context.Context) *queue.Delivery {
	if ctx.Value(dedupKey{}) != nil {
		return nil
	}
	return r.handler.Delivery(ctx)
}

func (r *retrier) attempt(ctx context.Context, next message.HandlerFunc, msg *message.Message) (out []*message.Message, err error) {
	err = queue.Run(ctx, func() (err error) {
		out, err = undoing(ctx, next, msg)
		return err
	})
	if err == nil {
		return out, nil
	}
	if r.Classify != nil && fault.Of(err) == fault.Own {
		// A classifier can unwrap the error, and quote the original.
		err = cmp.Or(redacted(ctx, fault.Isolate(func() error { return r.Classify(err) })), err)
	}
	return nil, err
}

// left says how many attempts remain after the one that failed with err.
func (r *retrier) left(past failures, err error) int {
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

// pause returns the wait after a failed attempt. Short says that it may be spent in memory.
func (r *retrier) pause(failed poison.Attempt, err error) (d time.Duration, short bool) {
	if short = failed.Left > len(r.Later); short {
		d = r.backoff(failed.Number)
	} else {
		d = r.Later[len(r.Later)-failed.Left]
	}
	if asked, ok := fault.PauseOf(err); ok {
		return asked, short && (asked <= r.Max || r.Deferrer == nil)
	}
	return d, short
}

// backoff returns the nth of the growing pauses, counting from 1.
func (r *retrier) backoff(n int) time.Duration {
	full := min(float64(r.Initial)*math.Pow(r.Factor, float64(n-1)), float64(r.Max))
	return time.Duration(full * (1 - rand.Float64()/5))
}

func (r *retrier) waiting(err error) {
	if reason := fault.ReasonOf(err); reason == fault.Down {
		r.warn.Do(func() { r.Logger.Warn("messages wait for an outage to pass", "error", err) })
	} else {
		r.info.Do(func() { r.Logger.Info("messages wait, at no cost in attempts", "reason", reason, "error", err) })
	}
}

// interrupted gives a message back at no cost. Watermill does not log a cancellation.
func interrupted(err error) error { return Outage(fmt.Errorf("%w after: %w", context.Canceled, err)) }
