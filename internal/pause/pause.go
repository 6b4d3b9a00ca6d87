// Package pause waits, in the ways that Millrace's loops share.
package pause

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// For sleeps for d, or returns the context's error.
func For(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Outage returns the pauses between tries at a server that is away. They stay short, so that work
// resumes soon after it returns.
func Outage() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second, RandomizationFactor: 0.3,
	}
}

// Until calls try until it succeeds or ctx ends, and passes each failure to failed.
func Until(ctx context.Context, try func() error, failed func(error)) error {
	pauses := Outage()
	for {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err
		}
		failed(err)
		if err := For(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

// Every calls fn after each interval until ctx ends.
func Every(ctx context.Context, interval time.Duration, fn func()) {
	for For(ctx, interval) == nil {
		fn()
	}
}

// Grace returns a context that ends d after ctx does, for work that should finish after a stop.
func Grace(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		select {
		case <-ctx.Done():
			_ = For(graced, d)
			cancel()
		case <-graced.Done():
		}
	}()
	return graced, cancel
}

// Signal wakes one waiter, now or when it next waits. Signals do not add up.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when the signal is raised, or with the context's error.
func (s Signal) Wait(ctx context.Context) error {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err()
}
