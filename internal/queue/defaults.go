package queue

import "time"

// The defaults of the queue's consumers, which the config has too.
const (
	DefaultConcurrency = 10
	DefaultTimeout     = 30 * time.Second
	DefaultMaxStored   = 10_000

	DefaultRetryAttempts = 3
	DefaultRetryInitial  = time.Second
	DefaultRetryFactor   = 2
	DefaultRetryMax      = 10 * time.Second

	DefaultForwardBatchBytes = 8 << 20
	DefaultUnroutableFor     = time.Hour
	DefaultDegradedProbe     = 10 * time.Second

	DefaultFirstCheck    = 6 * time.Second
	DefaultCheckInterval = 30 * time.Second
	DefaultChecks        = 15
)

// DefaultRetryLater returns the pauses before the later attempts.
func DefaultRetryLater() []time.Duration {
	return []time.Duration{5 * time.Minute, 5 * time.Minute, 5 * time.Minute}
}
