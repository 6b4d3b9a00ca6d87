package sqldb

import (
	"context"
	"database/sql/driver"
)

// A Relay lets a handler's transaction leave its COMMIT to the handler's next one, which saves a round trip.
// Only an [Adapter] can do that. With the zero value each transaction commits by itself.
type Relay struct {
	// Ready holds the handler's transactions that only lack their COMMIT.
	Ready chan driver.Tx
	// Wanted reports whether a message is waiting for this transaction's place. MakeWay gives it that place.
	Wanted  func() bool
	MakeWay func()
}

type relayKey struct{}

// RelayIn reports whether ctx is that of a transaction which Millrace begins. Its BEGIN may wait for its first statement.
func RelayIn(ctx context.Context) (relay Relay, own bool) {
	relay, own = ctx.Value(relayKey{}).(Relay)
	return relay, own
}
