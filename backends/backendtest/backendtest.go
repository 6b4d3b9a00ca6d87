// Package backendtest is the conformance suite for a [backends.Backend].
//
// Call [Run] from a test, against the real transport. It runs Watermill's own Pub/Sub suite, then
// the rest of the backend contract, and covers [backends.Manager] if the backend implements it.
package backendtest

import (
	"testing"

	"github.com/millrace-go/millrace/backends"
)

// Features says what a backend can do. The tests of a feature that is off are left out.
// A backend that keeps the whole contract sets all but Partitioned and Short.
type Features struct {
	// Durable: a declared subscription collects messages with no consumer, gets back those that were
	// not acked, and is shared by all backends on the transport. Its consumers compete.
	Durable bool
	// Unroutable: Send answers [backends.ErrUnroutable] when no subscription would get the message.
	Unroutable bool
	// Concurrent: a consumer gets as many unacknowledged messages as its Prefetch allows.
	Concurrent bool
	// Ordered: an ordered subscription keeps each key's order, across consumers.
	Ordered bool
	// FirstDelivery: a message's first delivery is marked with [backends.WithFirstDelivery].
	FirstDelivery bool
	// FlushesAcks: an ack given just before a consumer stops is not lost.
	FlushesAcks bool

	// Partitioned: consumers share a topic's partitions, and not single messages. So a consumer
	// that is full keeps its share, and a new one needs a moment to get its own.
	Partitioned bool
	// Short runs Watermill's suite with fewer messages, as go test -short does.
	Short bool
}

// Open returns a new backend whose Subscribe method uses the consumer group. Within one [Run], all
// backends must be on the same transport. The suite closes them, and gives every topic and service
// a unique name. To delete those afterwards, register a cleanup on the test that calls Run.
type Open func(t *testing.T, group string) backends.Backend

// Run runs the suite as parallel subtests of t.
func Run(t *testing.T, features Features, open Open) {
	t.Helper()
	_, managed := newFixture(t, features, open).backend.(backends.Manager)
	for _, test := range []struct {
		name    string
		applies bool
		run     func(*fixture)
	}{
		{"DataIsExact", true, dataIsExact},
		{"BatchOfMixedTopics", true, batchOfMixedTopics},
		{"ConcurrentSends", true, concurrentSends},
		{"Unroutable", features.Unroutable, unroutable},
		{"PlaintextOfASealedTopic", true, plaintextOfASealedTopic},
		{"FanOut", true, fanOut},
		{"DeclareCollects", features.Durable, declareCollects},
		{"NamesDifferByCase", true, namesDifferByCase},
		{"ConsumersCompete", features.Durable && features.Concurrent && !features.Partitioned, consumersCompete},
		{"ConsumersSharePartitions", features.Durable && features.Partitioned, consumersSharePartitions},
		{"Prefetch", features.Concurrent, prefetch},
		{"NackRedelivers", true, nackRedelivers},
		{"StopCancels", true, stopCancels},
		{"StopReturnsTheRest", features.Durable && features.Concurrent && features.FlushesAcks, stopReturnsTheRest},
		{"Close", true, closeEndsAll},
		{"OrderAcrossConsumers", features.Ordered, orderAcrossConsumers},
		{"Backlog", managed, backlog},
		{"Remove", managed, remove},
		{"RemoveKeepsOnFailure", managed, removeKeepsOnFailure},
	} {
		if test.applies {
			t.Run(test.name, func(t *testing.T) {
				t.Parallel()
				test.run(newFixture(t, features, open))
			})
		}
	}
	t.Run("Watermill", func(t *testing.T) {
		t.Parallel()
		watermillSuite(t, features, open)
	})
}
