package queue

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// Delivery is a leased row, or one that follows a leased row in a series. Every way of settling it checks the lease's token: once a peer has taken
// the row over, settling changes nothing.
//
// A message that a transport delivers directly is a Delivery too, with no row until it needs one.
type Delivery struct {
	ID int64
	tables.Content
	// First says that nobody has claimed the row before.
	First bool
	// Now is the database's time at the claim, and Waited how long before that the row first became due.
	Now    time.Time
	Waited time.Duration

	// TxLimit, if set, is the [sqldb.Work.Limit] of a transaction that runs user code for this delivery.
	TxLimit time.Duration

	consumer *Consumer
	lane     int64
	tenant   int64 // see [tables.TenantOf]
	lined    bool
	size     int
	claimed  time.Time

	// These are set when it begins: see life.go.
	taking, own context.Context
	messageID   string // as it came, because Dedup may change that of Message
	cancel      atomic.Pointer[context.CancelCauseFunc]
	cancelOwn   context.CancelCauseFunc // what cancel points at
	run         run
	lost        atomic.Bool
	exit        atomic.Pointer[error]
	exiting     atomic.Bool

	// These are for a direct delivery.
	arrived  *message.Message // as it came, because user code may be changing Message
	unlink   func() bool      // keeps the transport from cancelling the run
	answered atomic.Bool
	label    heal.Label

	// These are for a delivery of a handler: see gate.go.
	handler                   *Handler
	connection                atomic.Pointer[func()] // gives back a permit that no transaction has used yet
	probe                     bool
	admitted, counted         atomic.Bool // by the limits
	hasSlot, leftGate         atomic.Bool
	duplicate, breakerWasTold atomic.Bool

	series     *series // nil if the row is by itself
	place      int
	turn, gone chan struct{} // gone is closed when the row is lost
	acked      bool          // under the series' mutex
	followers  []*Delivery   // of a holder: until its series begins, and when that is complete

	expired, expiredBefore, suspect bool
	crashes                         int
	endSuspectRun                   atomic.Pointer[func()]

	hasRow, overdue, settled, dropped atomic.Bool

	// These are under the consumer's mutex.
	takes room
	aside bool
}

// HasRow is false for a direct delivery that has not been stored.
func (d *Delivery) HasRow() bool { return d.hasRow.Load() }

// Retried reports whether the message has run before and was put off.
func (d *Delivery) Retried() bool { return len(d.Attempts) > 0 || d.LastWait.Number > 0 }

type deliveryKey struct{}

// With returns a context that carries d.
func With(ctx context.Context, d *Delivery) context.Context {
	return context.WithValue(ctx, deliveryKey{}, d)
}

// From returns the delivery in ctx, or nil.
func From(ctx context.Context) *Delivery {
	d, _ := ctx.Value(deliveryKey{}).(*Delivery)
	return d
}

// In reports whether the delivery is a row of the named queue in db. It is false for nil.
func (d *Delivery) In(db *sqldb.DB, queue string) bool {
	return d != nil && d.HasRow() && d.consumer.db.DB == db && d.consumer.cfg.Queue == queue
}

func idsOf(deliveries []*Delivery) sqldb.IDs {
	ids := make(sqldb.IDs, len(deliveries))
	for i, d := range deliveries {
		ids[i] = d.ID
	}
	return ids
}

// Postpone puts the message off. A direct delivery gets a row for that, and may be acked afterwards.
func (d *Delivery) Postpone(ctx context.Context, p tables.Postponement) error {
	c := d.consumer
	if d.HasRow() {
		return c.Postpone(ctx, p, d)
	}
	row := tables.NewRow(c.cfg.Queue, d.Topic, d.Message)
	row.Postponement = p
	defer c.db.Nudge(c.cfg.Queue)
	return c.db.Persist(ctx, "queue a message", func(ctx context.Context, tx *sqldb.Tx) error {
		return tx.Do(ctx, tables.Queue.OrderedInsertQuery(tx.DB, row))
	})
}
