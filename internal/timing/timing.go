// Package timing has the ways to sleep, retry and wake up that Millrace's loops share.
package timing

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// DefaultLease lets a peer take over well within 20 seconds of an instance's death.
const DefaultLease = 15 * time.Second

// Sleep sleeps for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Backoff returns the pauses between tries at a server that is away. They stay short, so that work
// resumes soon after it returns.
func Backoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: 2 * time.Second, RandomizationFactor: 0.3,
	}
}

// Retry calls try until it succeeds or ctx ends, and passes each failure to failed.
func Retry(ctx context.Context, try func() error, failed func(error)) error {
	pauses := Backoff()
	for {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err
		}
		failed(err)
		if err := Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

// Every calls fn after each interval until ctx ends.
func Every(ctx context.Context, interval time.Duration, fn func()) {
	for Sleep(ctx, interval) == nil {
		fn()
	}
}

// Grace returns a context that ends d after ctx does, for work that should finish after a stop.
func Grace(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		select {
		case <-ctx.Done():
			_ = Sleep(graced, d)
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
