// Package defaults states each default that both the config and a package's own settings have.
package defaults

import "time"

const day = 24 * time.Hour

// Queues and handlers.
const (
	// Lease lets a peer take over well within 20 seconds of an instance's death.
	Lease         = 15 * time.Second
	Concurrency   = 10
	Timeout       = 30 * time.Second
	PrefetchBytes = 32 << 20
	MaxPayload    = 4 << 20
	MaxStored     = 10_000
)

// Retries.
const (
	RetryAttempts = 3
	RetryInitial  = time.Second
	RetryFactor   = 2
	RetryMax      = 10 * time.Second
)

// RetryLater returns the pauses before the later attempts.
func RetryLater() []time.Duration {
	return []time.Duration{5 * time.Minute, 5 * time.Minute, 5 * time.Minute}
}

// The outbox.
const (
	ForwardBatch      = 1000
	ForwardBatchBytes = 8 << 20
	ForwardSenders    = 3
	UnroutableFor     = time.Hour
	Refusals          = 5
	DegradedProbe     = 10 * time.Second
)

// Prepared messages.
const (
	FirstCheck    = 6 * time.Second
	CheckInterval = 30 * time.Second
	Checks        = 15
)

// How long records are kept.
const (
	KeepInbox    = 30 * day
	KeepHistory  = 7 * day
	KeepResolved = 30 * day
	KeepInRedis  = day
)

// Operations.
const (
	AlertLag       = 30 * time.Second
	ReconcileAfter = 10 * time.Minute
	PageSize       = 100
)
