package queue

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Delivery is a leased row. Every way of settling it is fenced by the lease: once a peer has taken
// the row over, settling changes nothing.
type Delivery struct {
	ID       int64
	Topic    string
	Message  *message.Message
	Attempts []byte
	// First says that nobody has claimed the row before.
	First bool
	// Now is the database's time at the claim, and Waited how long before that the row first became due.
	Now    time.Time
	Waited time.Duration

	consumer *Consumer
	lane     int64
	size     int
	suspect  bool // its last holder died
	crashes  int
	claimed  time.Time
	settled  atomic.Bool
	lease    context.Context
	lose     context.CancelFunc
}

type deliveryKey struct{}

// With returns a context that carries d.
func With(ctx context.Context, d *Delivery) context.Context {
	return context.WithValue(ctx, deliveryKey{}, d)
}

// context carries the delivery, and ends if its lease is lost.
func (d *Delivery) context(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(With(parent, d))
	stop := context.AfterFunc(d.lease, cancel)
	return ctx, func() { stop(); cancel() }
}

// From returns the delivery in ctx, or nil.
func From(ctx context.Context) *Delivery {
	d, _ := ctx.Value(deliveryKey{}).(*Delivery)
	return d
}

// In reports whether the delivery is a row of the named queue in db. It is false for nil.
func (d *Delivery) In(db *sqldb.DB, queue string) bool {
	return d != nil && d.consumer.db == db && d.consumer.cfg.Queue == queue
}

func idsOf(deliveries []*Delivery) sqldb.IDs {
	ids := make(sqldb.IDs, len(deliveries))
	for i, d := range deliveries {
		ids[i] = d.ID
	}
	return ids
}

// Postpone puts this row off.
func (d *Delivery) Postpone(ctx context.Context, p Postponement) error {
	return d.consumer.Postpone(ctx, p, d)
}
